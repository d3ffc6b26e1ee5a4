"""`ops.pyi` lets an editor complete the built-in primitives. `UPDATE_SNAPSHOTS=1` writes it from the registry."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

from bprop import _native, ops

STUB = Path(__file__).parents[1] / "python" / "bprop" / "ops.pyi"
HEAD = """# Generated from the registry by test_ops_stub.py.
# fmt: off
# ruff: noqa: E501

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from ._tensor import Tensor

_Input: TypeAlias = Tensor | ArrayLike
_Attribute: TypeAlias = _Input | DTypeLike | None

__all__: list[str]

def __getattr__(name: str) -> Callable[..., Any]: ...
"""


def stub_of(name):
    declaration, signature = _native.Declaration(name), inspect.signature(getattr(ops, name))
    kinds = {own: "Sequence[_Input]" if many else "_Input" + " | None" * may for own, may, many in declaration.inputs}
    parameters = []
    for one in signature.parameters.values():
        kind = kinds.get(one.name) or {bool: "bool", float: "float"}.get(type(one.default), "_Attribute")
        parameters += ["*"] * (one.kind is one.KEYWORD_ONLY and "*" not in parameters)
        parameters.append(f"{one.name}: {kind}" + " = ..." * (one.default is not one.empty))
    count = declaration.output_count
    result = "Tensor" if count == 1 else f"tuple[{', '.join(['Tensor'] * count) if count else 'Tensor, ...'}]"
    summary = " ".join(declaration.doc.split("\n\n")[0].split()).replace("\\", "\\\\").replace('"', "'")
    return f'def {name}({", ".join(parameters)}) -> {result}:\n    """{summary}"""\n'


def test_the_stub_has_every_built_in_primitive():
    text = HEAD + "".join(map(stub_of, _native.built_in_names()))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        STUB.write_text(text)
    assert text == STUB.read_text()


def test_a_type_checker_sees_through_ops_and_the_transforms(tmp_path):
    script = """
import bprop, bprop.numpy as xp
def f(x: bprop.Tensor, n: int) -> bprop.Tensor:
    return xp.sin(bprop.ops.TopK(x, k=n)[0])
reveal_type(bprop.vmap(bprop.jit(f))(xp.ones(2), 1).at[0].set(1))
bprop.grad(f)(xp.ones(2), "one")
bprop.ops.ReduceSum(xp.ones(2), keepdims=True)
"""
    job = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, "--command", script]
    report = subprocess.run(job, capture_output=True, text=True, cwd=tmp_path).stdout
    assert 'Revealed type is "bprop._tensor.Tensor"' in report
    assert [line.split(":")[1] for line in report.splitlines() if ": error" in line] == ["6", "7"]
