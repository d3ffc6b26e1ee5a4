"""Minimises the Rosenbrock function with SciPy's Newton method, on compiled gradients and Hessian-vector products."""

import numpy as np
from scipy.optimize import minimize

import bprop
import bprop.numpy as xp


def rosenbrock(x: bprop.Tensor) -> bprop.Tensor:
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


result = minimize(
    bprop.jit(bprop.value_and_grad(rosenbrock)),
    np.array([1.3, 0.7, 0.8, 1.9, 1.2]),
    jac=True,
    hessp=bprop.jit(lambda x, direction: bprop.hvp(rosenbrock, x, direction)),
    method="trust-ncg",
    options={"gtol": 1e-8},
)
if not result.success:
    raise SystemExit(result.message)
print(f"converged in {result.nit} iterations at {np.asarray(result.x).round(6)}")
