"""Overrides and modes belong to the asyncio task that enters them."""

import asyncio

import numpy as np
import pytest

import bprop
from bprop import grad, jit, ops


def inside_and_beside(context, work):
    """What `work` gives in a task that waits inside `context`, in a task that it starts, and in another meanwhile."""

    async def attempt():
        try:
            return work().item()
        except ValueError:
            return "refused"

    async def inside(entered, done):
        with context:
            entered.set()
            await done.wait()
            return await attempt(), await asyncio.create_task(attempt())

    async def beside(entered, done):
        await entered.wait()
        done.set()
        return await attempt()

    async def both():
        events = asyncio.Event(), asyncio.Event()
        return await asyncio.gather(inside(*events), beside(*events))

    return asyncio.run(both())


@pytest.mark.parametrize("engine", [lambda f: f, jit], ids=["eager", "jit"])
def test_an_override_and_a_mode_stay_in_their_task(engine):
    slope, sevenfold = engine(grad(ops.Sin)), bprop.override("Sin", lambda x, out, dout: (dout * 7,))
    assert inside_and_beside(sevenfold, lambda: slope(np.float64(0))) == [(7, 7), 1]
    log = engine(ops.Log)
    assert inside_and_beside(bprop.detect_anomalies(), lambda: log(np.float64(0))) == [("refused",) * 2, -np.inf]
