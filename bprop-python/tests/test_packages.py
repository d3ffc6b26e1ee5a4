"""A user's crate as a package, beside bprop's own."""

import inspect
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import sorting

import bprop

X = np.array([2.0, -1.0])


def test_it_has_the_whole_api_and_its_own_primitives():
    assert sorting.__all__ == bprop.__all__
    assert set(dir(sorting.ops)) - set(dir(bprop.ops)) == {"CubesWithOrder", "LivingOrders", "UnsortedSlopes"}
    assert sorting.ops.CubesWithOrder.__doc__.startswith("The cubes of a vector's elements")
    assert inspect.getsource(sorting.grad) == inspect.getsource(bprop.grad)
    assert sorting.jit(sorting.grad(lambda x: sorting.ops.CubesWithOrder(x)[0][0]))(X).tolist() == [0, 3]
    sorting.check(sorting.ops.CubesWithOrder, inputs=[X])
    with sorting.detect_anomalies(), pytest.raises(ValueError, match=r"test_packages\.py"):
        sorting.grad(sorting.ops.Sqrt)(0.0)


def test_it_has_types(run, tmp_path):
    program = "import sorting; shape: str = sorting.Tensor(1.0)._value.shape"
    done = run("python", "-m", "mypy", "--cache-dir", str(tmp_path), "--config-file=", "-c", program)
    assert 'expression has type "list[int]"' in done.stdout, done


def test_each_package_has_its_own_rules():
    with sorting.override(sorting.ops.Sin, lambda x, out, dout: dout * 5):
        assert [package.grad(package.ops.Sin)(0.0).item() for package in (sorting, bprop)] == [5, 1]


def test_plain_data_of_the_other_package_is_converted():
    theirs = sorting.Tensor(X)
    for ours in (bprop.ops.Neg(-theirs), bprop.jit(lambda x: x)(theirs), bprop.from_dlpack(theirs)):
        assert (type(ours), ours.tolist()) == (bprop.Tensor, X.tolist())
    assert bprop.grad(lambda x: (x * theirs).sum())(X).tolist() == X.tolist()


@pytest.mark.parametrize(
    "crossing",
    [
        sorting.ops.Sin,
        sorting.Tensor,
        sorting.from_dlpack,
        sorting.jit(lambda x: x),
        lambda x: sorting.Tensor(X) * x,
        lambda x: sorting.ops.Concat((x, x), 0),
        lambda x: sorting.vjp(sorting.ops.Sin, X)[1](x)[0],
    ],
)
def test_a_tensor_with_a_derivative_is_refused(crossing, engine):
    for derivative in (bprop.grad(lambda x: crossing(x).sum()), lambda x: bprop.jvp(crossing, x, x)):
        with pytest.raises(
            (TypeError, BufferError, RuntimeError), match=r"lose its gradient|traced tensor has no data"
        ):
            engine(derivative)(X)


def test_no_framework_is_imported_until_it_is_used(run):
    done = run("python", "-c", "import sys, bprop, sorting; print({'jax', 'torch'} & set(sys.modules))")
    assert done.stdout == "set()\n", done


def test_the_manual_shows_the_example_that_is_built():
    root = Path(__file__).parents[2]
    page, example = (root / "docs/frameworks.md").read_text(), root / "examples/extension"
    rust, toml = (re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("rust", "toml"))
    assert (example / "src/lib.rs").read_text().endswith(rust)
    shown, built = tomllib.loads(toml), tomllib.loads((example / "pyproject.toml").read_text())
    assert (shown["build-system"], shown["tool"]) == (built["build-system"], built["tool"])
