"""A Python bprop that is wrong on purpose, to show when it runs.

BPROP_USE_PY_BPROP=Mul bprop grad bprop-cli/example.json --python examples/doubled_mul.py
"""

import bprop
from bprop import Tensor


@bprop.register("Mul")
def mul(x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor, Tensor]:
    return 2 * dout * y, 2 * dout * x
