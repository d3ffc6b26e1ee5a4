"""What takes a process of its own: opting out, the command, the examples and signals."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import bprop


def test_the_programs_of_the_manual(run, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    first, *others = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    training = next(block for block in others if "Adam" in block)
    done = run("python", "-c", f"import os; os.chdir({str(tmp_path)!r})\n{first}{training}")
    x, y, w = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([0.5, -0.5]), np.array([0.1, 0.2])
    slope = (np.tanh(x @ w) - y) / np.cosh(x @ w) ** 2 @ x + [0, 0.1]
    assert (done.stdout, done.stderr) == (f"{bprop.Tensor(slope)}\n", "")
    assert (tmp_path / "run.safetensors").exists()


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize(("opted_out", "factor"), [("Mul", 2), ("", 1)])
def test_the_command_uses_a_python_bprop_only_when_opted_out(run, mode, opted_out, factor):
    flags = ["--python", "examples/doubled_mul.py", "--mode", mode]
    done = run("bprop", "grad", "bprop-cli/example.json", *flags, BPROP_USE_PY_BPROP=opted_out)
    assert json.loads(done.stdout)["grads"][0]["data"] == pytest.approx(factor * 3 * np.cos([0, 1, 2]))


@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 0), (["list", "--python", "absent.py"], 1), (["?"], 2)])
def test_the_command_keeps_its_status(run, arguments, status):
    assert run("bprop", *arguments).returncode == status


def test_scipy_converges_on_the_rosenbrock_function(run):
    done = run("python", "examples/rosenbrock.py")
    assert done.stdout.endswith("at [1. 1. 1. 1. 1.]\n"), done


def test_a_network_learns_the_spirals(run):
    done = run("python", "examples/spirals.py")
    assert done.stdout == "accuracy 1.00\n", done


def test_long_work_lets_other_threads_run_and_ctrl_c_stops_it(run):
    program = """
        import os, signal, threading, time
        import numpy as np, bprop

        signal.signal(signal.SIGINT, signal.default_int_handler)
        spin = bprop.jit(lambda x, n: bprop.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] @ x), (0, x)))
        x = bprop.Tensor(np.eye(300))
        spin(x, np.array(1))
        # The timer can fire only if the loop has released the GIL.
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            spin(x, np.array(10**6))
        except KeyboardInterrupt:
            print("stopped", spin(x, np.array(2))[0].item())
    """
    done = run("python", "-c", program)
    assert (done.stdout, done.returncode) == ("stopped 2\n", 0), done


def test_the_stubs_describe_the_native_module(run):
    done = run("python", "-m", "mypy.stubtest", "bprop._native")
    assert done.returncode == 0, done.stdout
