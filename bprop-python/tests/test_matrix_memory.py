"""Products, decompositions and poolings raise `MemoryError` wherever their working memory runs out."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")


@pytest.mark.parametrize(
    ("shape", "call"),
    [
        ((1 << 16, 2, 2), "ops.BatchMatMul(x, x)"),
        ((64, 64), "ops.MatMul(x, x)"),
        ((64, 64), "ops.MatrixExp(x)"),
        ((64, 64), "ops.MatrixInverse(x)"),
        ((1 << 17, 2), "ops.Svd(x)"),
        ((1 << 17, 2), "ops.Qr(x)"),
        ((1, 1 << 15), "bprop.grad(lambda x: ops.Cdist(x, x).sum())(x)"),
        ((1, 1, 1, 1 << 18), "ops.MaxPoolGrad(x, x)"),
        ((1, 1, 1, 1 << 18), "ops.AvgPool(x)"),
        ((1, 1, 1, 1 << 18), "ops.ResizeBilinearGrad(x, input_size=(2, 1 << 17))"),
        ((1, 1, 1 << 18, 1), "ops.Conv2D(x, x[:, :, :2])"),
    ],
)
def test_a_call_raises_until_there_is_room_for_it(run, shape, call):
    program = f"""
        import resource
        import numpy as np, bprop
        from bprop import ops

        x = bprop.Tensor(np.random.default_rng(0).random({shape}))
        most = resource.getrlimit(resource.RLIMIT_AS)[1]
        with open("/proc/self/statm") as statm:
            used = int(statm.read().split()[0]) * resource.getpagesize()
        for step in range(2, 30):
            resource.setrlimit(resource.RLIMIT_AS, (used + int(1.4**step * 2**20), most))
            try:
                {call}
            except MemoryError:
                continue
            print("done", step > 2)
            break
    """
    done = run("python", "-c", program, BPROP_THREADS="1")
    assert done.stdout == "done True\n", done
