"""Whole matrices of derivatives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._tensor import Tensor, wrap
from ._transforms import Arguments, Primals, grad
from ._tree import Results, with_leaves


def jacobian(f: Callable[Arguments, Any], argnums: int | Sequence[int] = 0) -> Callable[Arguments, Any]:
    """A function that returns the derivative of each element of the result of `f` by each element of an argument.

    The result of `f` keeps its structure, and each tensor in it becomes a tree like the argument at `argnums`, or a
    tuple of those. A block has the axes of the result before those of the argument. It works forward or backward,
    whichever takes fewer passes, in batches of bounded memory.
    """

    @functools.wraps(f)
    def blocks(*arguments: Any, **keywords: Any) -> Any:
        primals, results = Primals(f, argnums, arguments, keywords), Results()
        rows = _native.jacobian(lambda values: results.flatten(primals.call(values)), primals.values)
        return with_leaves(results.structure, map(primals.unflatten, rows))

    return blocks


def hessian(f: Callable[Arguments, Any], argnums: int | Sequence[int] = 0) -> Callable[Arguments, Any]:
    """The `jacobian` of the `jacobian` of `f`."""
    return jacobian(jacobian(f, argnums), argnums)


def sparse_jacobian(f: Callable[Arguments, Any], argnums: int | Sequence[int] = 0) -> Callable[Arguments, Tensor]:
    """A function that returns the Jacobian of `f` as one CSR matrix, whose pattern follows from the calls of `f`.

    It has a row for each element of the results and a column for each of the arguments at `argnums`. Put it under
    `jit`, so that the pattern is found only once.
    """

    @functools.wraps(f)
    def matrix(*arguments: Any, **keywords: Any) -> Tensor:
        primals = Primals(f, argnums, arguments, keywords)
        return wrap(_native.sparse_jacobian(lambda values: Results().flatten(primals.call(values)), primals.values))

    return matrix


def sparse_hessian(f: Callable[Arguments, Any], argnums: int | Sequence[int] = 0) -> Callable[Arguments, Tensor]:
    """The `sparse_jacobian` of the gradient of a function that returns one number."""
    return sparse_jacobian(grad(f, argnums), argnums)
