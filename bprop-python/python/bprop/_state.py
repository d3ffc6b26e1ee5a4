"""The trees that pass through control flow, and the dtypes that the Python numbers in them settle on."""

from typing import Any, NamedTuple

from ._arrays import DIFFERENTIABLE, FLOATS
from ._native import Value
from ._tensor import Number, Tensor, converted, unwrap, wrap
from ._tree import Structure, flatten, leaves_like, with_leaves


class Form(NamedTuple):
    """The dtype of a leaf, and whether it is still a `Number`."""

    dtype: str | None
    kind: type[Tensor]

    @staticmethod
    def of(leaf: Tensor) -> "Form":
        return Form(leaf._value.known_dtype, Number if type(leaf) is Number else Tensor)

    @property
    def is_float(self) -> bool:
        return self.dtype in DIFFERENTIABLE

    def join(self, other: "Form") -> "Form":
        """The form of a leaf that is now like this and now like the other. Where there is none, it is this one."""
        if self.kind is Tensor or other.dtype is None:
            return self
        if other.kind is Number:
            return Form("f64" if self.is_float or other.is_float else "i64", Number)
        return other if other.is_float or (other.dtype != "bool" and not self.is_float) else self

    def given_to(self, leaf: Tensor) -> Tensor:
        """A `Number` in this form, if it fits that. Any other tensor stays as it is."""
        return wrap(converted(leaf, self.dtype), self.kind) if type(leaf) is Number else leaf


def _leaf(item: Any, value: Value) -> Tensor:
    return wrap(value, Number if type(item) in (float, int, Number) else Tensor)


class Leaves:
    """The first of several trees that must be alike."""

    def __init__(self, tree: Any, what: str) -> None:
        self.what = what
        self.structure: Structure
        self.structure, values = flatten(tree)
        self.first = list(map(_leaf, leaves_like(self.structure, tree, what), values))

    def of(self, tree: Any) -> list[Tensor]:
        """The leaves of a later one."""
        return [_leaf(item, unwrap(item)) for item in leaves_like(self.structure, tree, self.what)]

    def tree(self, leaves: list[Tensor]) -> Any:
        return with_leaves(self.structure, iter(leaves))


def joined(forms: list[Form], leaves: list[Tensor]) -> list[Form]:
    """The forms that these leaves can have too."""
    return [form if form.kind is Tensor else form.join(Form.of(leaf)) for form, leaf in zip(forms, leaves, strict=True)]


def in_forms(forms: list[Form], leaves: list[Tensor]) -> list[Tensor]:
    """The leaves, of which the numbers have been given their forms."""
    return [form.given_to(leaf) for form, leaf in zip(forms, leaves, strict=True)]


def values_of(leaves: list[Tensor]) -> list[Value]:
    """The native values."""
    return [leaf._value for leaf in leaves]


def wrapped(forms: list[Form], values: list[Value]) -> list[Tensor]:
    """Tensors and numbers around native values."""
    return [wrap(value, form.kind) for form, value in zip(forms, values, strict=True)]


def next_state(before: list[Tensor], after: list[Tensor], loop: str) -> list[Tensor]:
    """The state after a step of a loop that runs eagerly."""
    state = []
    for old, new in zip(before, after, strict=True):
        if Number in (type(old), type(new)):
            form = Form.of(old).join(Form.of(new))
            old, new = form.given_to(old), form.given_to(new)
        a, b = old._value, new._value
        if a.shape != b.shape or a.dtype != b.dtype:
            kind = TypeError if a.shape == b.shape else ValueError
            raise kind(
                f"the states before and after a step of `{loop}` differ: {a.dtype}{a.shape} and {b.dtype}{b.shape}"
            )
        state.append(new)
    return state


class Unsettled(Exception):
    """Starts tracing a loop again, since a number in its state has turned out to need another dtype."""


class TracedState:
    """The state of a loop that is traced, whose dtypes must be chosen before its step is seen."""

    def __init__(self, leaves: Leaves, others: list[Value]) -> None:
        self.leaves = leaves
        self.forms = [Form.of(leaf) for leaf in leaves.first]
        # A float beside a number is most often what it is about to meet, which saves tracing again.
        dtypes = [form.dtype for form in self.forms if form.kind is Tensor] + [other.known_dtype for other in others]
        guess = next((dtype for dtype in dtypes if dtype in FLOATS), "f64")
        self.forms = [Form(guess, Number) if form.kind is Number and form.is_float else form for form in self.forms]

    def initial(self) -> list[Value]:
        return values_of(in_forms(self.forms, self.leaves.first))

    def tree(self, values: list[Value]) -> Any:
        return self.leaves.tree(wrapped(self.forms, values))

    def after_step(self, tree: Any) -> list[Value]:
        leaves = self.leaves.of(tree)
        before, self.forms = self.forms, joined(self.forms, leaves)
        if [form.dtype for form in before] != [form.dtype for form in self.forms]:
            raise Unsettled
        return values_of(in_forms(self.forms, leaves))
