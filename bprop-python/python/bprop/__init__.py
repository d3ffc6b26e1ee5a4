"""Automatic differentiation in which the gradient of an operation is one short function."""

from . import ops
from ._control import cond, scan, while_loop
from ._custom import custom_gradient
from ._inspect import detect_anomalies, explain
from ._native import __version__
from ._rules import Resolution, allow, check, deny, override, register, resolve, unregister
from ._tensor import Tensor
from ._transforms import grad, hvp, jit, jvp, value_and_grad, vjp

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
