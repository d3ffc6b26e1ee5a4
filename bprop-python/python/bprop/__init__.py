"""Automatic differentiation in which the gradient of an operation is one short function."""

import importlib as _importlib
import typing as _typing

from . import limits as limits
from . import ops
from . import random as random
from . import train as train
from . import tree as tree
from ._batching import vmap as vmap
from ._check import check
from ._complex import holomorphic as holomorphic
from ._complex import takes_complex as takes_complex
from ._control import cond, scan, while_loop
from ._custom import custom_gradient
from ._dlpack import from_dlpack as from_dlpack
from ._drawing import draw as draw
from ._drawing import named as named
from ._drawing import profile as profile
from ._implicit import fixed_point as fixed_point
from ._implicit import linear_solve as linear_solve
from ._implicit import root as root
from ._inspect import detect_anomalies, explain
from ._jacobians import hessian as hessian
from ._jacobians import jacobian as jacobian
from ._jacobians import sparse_hessian as sparse_hessian
from ._jacobians import sparse_jacobian as sparse_jacobian
from ._native import __version__
from ._primitive import Spec as Spec
from ._primitive import primitive as primitive
from ._rules import Resolution, allow, deny, override, register, resolve, unregister
from ._rules import strong_zeros as strong_zeros
from ._tensor import Tensor
from ._transforms import checkpoint as checkpoint
from ._transforms import grad, hvp, jit, jvp, value_and_grad, vjp

if _typing.TYPE_CHECKING:
    from . import numpy as numpy
    from . import onnx as onnx
else:

    def __getattr__(name):
        """The modules that import NumPy or a framework, only once they are used."""
        if name in ("jax", "numpy", "onnx", "torch"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# The names of the first release. Later ones stay out, so that `from bprop import *` never replaces a name of yours.
__all__ = [
    "Resolution",
    "Tensor",
    "__version__",
    "allow",
    "check",
    "cond",
    "custom_gradient",
    "deny",
    "detect_anomalies",
    "explain",
    "grad",
    "hvp",
    "jit",
    "jvp",
    "ops",
    "override",
    "register",
    "resolve",
    "scan",
    "unregister",
    "value_and_grad",
    "vjp",
    "while_loop",
]
