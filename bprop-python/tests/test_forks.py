"""A forked child has threads of its own, and finds no lock taken."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def test_a_child_starts_its_own_workers(run):
    program = """
        import os
        import numpy as np, bprop

        x = bprop.Tensor(np.ones(1 << 20))
        assert (x + x).sum().item() == 2 << 20
        if os.fork() == 0:
            print((x + x).sum().item() == 2 << 20, len(os.listdir("/proc/self/task")), flush=True)
            os._exit(0)
        os.wait()
    """
    done = run("python", "-c", program, BPROP_THREADS="3")
    assert done.stdout == "True 3\n", done


def test_a_child_can_use_what_another_thread_was_using(run):
    program = """
        import os, signal, threading
        import numpy as np, bprop

        slope = bprop.jit(bprop.grad(lambda x: (x * x).sum()))
        x, stop = bprop.Tensor(np.ones(1 << 17)), threading.Event()

        def work():
            bprop.allow("Mul")
            assert slope(x).sum().item() == 2 << 17

        def busy():
            while not stop.is_set():
                work()

        thread = threading.Thread(target=busy)
        thread.start()
        statuses = set()
        for _ in range(30):
            if os.fork() == 0:
                signal.alarm(60)
                work()
                os._exit(0)
            statuses.add(os.wait()[1])
        stop.set()
        thread.join()
        print(statuses)
    """
    done = run("python", "-c", program, BPROP_THREADS="2")
    assert done.stdout == "{0}\n", done
