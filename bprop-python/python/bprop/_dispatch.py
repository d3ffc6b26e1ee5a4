"""NumPy's own functions on tensors. They give arrays, unless that would lose a gradient or a trace."""

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ._tensor import OPERATORS, Tensor, built_in

# These have always given tensors.
_METHOD_CALLERS = ("sum", "mean", "flip", "trim_zeros", "shape", "ndim", "size")
_WRITERS = ("copyto", "put", "putmask", "place", "fill_diagonal", "put_along_axis")
_REDUCTIONS = {
    ("add", "reduce"): "sum",
    ("multiply", "reduce"): "prod",
    ("maximum", "reduce"): "max",
    ("minimum", "reduce"): "min",
    ("logical_and", "reduce"): "all",
    ("logical_or", "reduce"): "any",
    ("add", "accumulate"): "cumsum",
    ("multiply", "accumulate"): "cumprod",
}
# The ufuncs of `scipy.special`.
_SPECIAL = {
    "betainc": "Betainc",
    "erf": "Erf",
    "erfc": "Erfc",
    "erfcx": "Erfcx",
    "erfinv": "Erfinv",
    "expit": "Sigmoid",
    "gammainc": "Igamma",
    "gammaincc": "Igammac",
    "gammaln": "Lgamma",
    "log_ndtr": "LogNdtr",
    "logit": "Logit",
    "ndtr": "Ndtr",
    "ndtri": "Ndtri",
    "psi": "Digamma",
    "xlogy": "Xlogy",
} | {name.lower(): f"Bessel{name}" for name in ("I0e", "I1", "I1e", "J0", "J1", "K0", "K0e", "K1", "K1e", "Y0", "Y1")}

IMMUTABLE = "a tensor cannot be written to; `x.at[index].set(values)` gives a new one"


def _tensors(items: Iterable[Any]) -> Iterator[Tensor]:
    for item in items:
        if isinstance(item, Tensor):
            yield item
        elif isinstance(item, list | tuple):
            yield from _tensors(item)


def _is_transformed(arguments: Iterable[Any], keywords: Mapping[str, Any]) -> bool:
    return any(x._value.is_transformed for x in _tensors([*arguments, *keywords.values()]))


def _plain(item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(map(_plain, item))
    return item.__array__() if isinstance(item, Tensor) else item


def _on_data(function: Callable[..., Any], arguments: Iterable[Any], keywords: Mapping[str, Any]) -> Any:
    return function(*map(_plain, arguments), **{name: _plain(item) for name, item in keywords.items()})


def _counterpart(module: str, name: str) -> Any:
    if module in ("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks"):
        ours = importlib.import_module(f"{__package__}.{module.removesuffix('.lib.stride_tricks')}")
        if name in ours.__all__:
            return getattr(ours, name)
    raise TypeError(
        f"`{module}.{name}` has no counterpart in `bprop.numpy`, and the tensor would lose its gradient or its trace;"
        " give it a rule with `bprop.primitive`"
    )


def array_function(function: Any, types: Iterable[type], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """What `Tensor.__array_function__` gives."""
    usual = sys.modules["numpy"].ndarray.__array_function__
    if not all(issubclass(kind, Tensor) or getattr(kind, "__array_function__", None) is usual for kind in types):
        return NotImplemented
    module, name, original = function.__module__, function.__name__, getattr(function, "_implementation", function)
    if any(True for _ in _tensors([keywords.get("out"), *arguments[: name in _WRITERS]])):
        raise TypeError(IMMUTABLE)
    if module == "numpy" and name in _METHOD_CALLERS:
        return original(*arguments, **keywords)
    if not _is_transformed(arguments, keywords):
        return _on_data(original, arguments, keywords)
    given = {key: item for key, item in keywords.items() if key != "out" or item is not None}
    return _counterpart(module, name)(*arguments, **given)


def array_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """What `Tensor.__array_ufunc__` gives. `array * tensor` comes here, and is always a tensor."""
    name = ufunc.__name__
    if method == "__call__" and not options and name in OPERATORS:
        return OPERATORS[name](*inputs)
    if any(isinstance(out, Tensor) for out in options.get("out", inputs[:1] if method == "at" else ())):
        raise TypeError(IMMUTABLE)
    if not _is_transformed(inputs, options):
        return _on_data(getattr(ufunc, method), inputs, options)
    if (name, method) in _REDUCTIONS:
        return _counterpart("numpy", _REDUCTIONS[name, method])(*inputs, **{"axis": 0} | options)
    if options:
        advice = "; write `a = a + x`, since `a += x` writes into the array" if "out" in options else ""
        raise TypeError(f"with `{next(iter(options))}`, `{name}` would lose the gradient of a tensor{advice}")
    if method == "outer":
        asarray = _counterpart("numpy", "asarray")
        return ufunc(asarray(inputs[0])[(..., *[None] * asarray(inputs[1]).ndim)], inputs[1])
    if method == "__call__" and name in _SPECIAL:
        return built_in(_SPECIAL[name]).apply(
            importlib.import_module(f"{__package__}.numpy._dtypes").inexact(*inputs), {}
        )
    return _counterpart("numpy", name if method == "__call__" else f"{name}.{method}")(*inputs)
