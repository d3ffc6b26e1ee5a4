"""Running out of memory is a `MemoryError`, after which the interpreter goes on."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")


def test_copies_and_results_that_do_not_fit_raise(run):
    program = """
        import pickle, resource
        import numpy as np, bprop
        from bprop import Tensor, ops

        array = np.zeros(1 << 23)
        x, stretched = Tensor(array), ops.BroadcastTo(Tensor(1.0), array.shape)
        calls = [
            lambda: Tensor(array),
            x.numpy,
            stretched.tolist,
            lambda: x.astype("int64"),
            lambda: bprop.jit(lambda x: x * x + x)(x),
            lambda: bprop.grad(lambda x: ops.Sin(x).sum())(x),
        ]
        with open("/proc/self/statm") as statm:
            used = int(statm.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (32 << 20),) * 2)
        for call in calls:
            try:
                call()
            except MemoryError as error:
                print(isinstance(pickle.loads(pickle.dumps(error)), RuntimeError), "no memory" in str(error))
        print(Tensor([1, 2]).sum().item())
    """
    done = run("python", "-c", program, BPROP_THREADS="1")
    assert done.stdout == "True True\n" * 6 + "3\n", done
