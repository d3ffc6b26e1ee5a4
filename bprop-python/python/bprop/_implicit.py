"""Solutions of equations, differentiated by the implicit function theorem."""

from collections.abc import Callable
from typing import Any

from . import _native
from ._native import Value
from ._tensor import unwrap
from ._tree import flatten, leaves_like, unflatten

Function = Callable[[Any], Any]


def _solve(method: str, f: Function, start: Any, tolerance: float | None, max_steps: int) -> Any:
    structure, values = flatten(start)

    def flat(x: list[Value]) -> list[Value]:
        what = f"the argument and the result of the function of `{method}`"
        return list(map(unwrap, leaves_like(structure, f(unflatten(structure, x)), what), x))

    return unflatten(structure, _native.solve(method, flat, values, tolerance, max_steps))


def fixed_point(f: Function, initial: Any, *, tolerance: float | None = None, max_steps: int = 100_000) -> Any:
    """The `x` with `f(x) == x`, found by applying `f` again and again from `initial`, which may be a tree.

    What `f` captures gets its derivatives, of every order and in memory that does not grow with the steps. `f` is
    traced once, as by `jit`. `tolerance` is relative to the norm of `x`: by default 1e-12, or 1e-5 in `float32`. Steps
    that do not converge raise a `ValueError`.
    """
    return _solve("fixed_point", f, initial, tolerance, max_steps)


def root(f: Function, initial: Any, *, tolerance: float | None = None, max_steps: int = 100_000) -> Any:
    """An `x` with `f(x) == 0`, found by Newton's method from `initial`. Otherwise it is as `fixed_point`."""
    return _solve("root", f, initial, tolerance, max_steps)


def linear_solve(f: Function, b: Any, *, tolerance: float | None = None, max_steps: int = 100_000) -> Any:
    """The `x` with `f(x) == b` for a linear `f`, found by GMRES without a matrix. Otherwise it is as `fixed_point`."""
    return _solve("linear_solve", f, b, tolerance, max_steps)
