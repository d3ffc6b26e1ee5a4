"""Peak memory of each workload, and how time and memory grow with ten times the work: growth.py BPROP"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from workloads import WORKLOADS

MODES = ("eager", "graph")
ROUNDS = 7


def measure(bprop: str, name: str, scale: int) -> list[tuple[float, float]]:
    """Milliseconds a step and peak resident MiB, in each mode."""
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        export = [sys.executable, str(Path(__file__).with_name("export.py")), name, folder]
        files = subprocess.check_output(export, env=os.environ | {"SCALE": str(scale)}, text=True).split()
        for mode in MODES:
            job = [bprop, "bench", files[0], "--inputs", files[1], "--mode", mode, "--json"]
            done = subprocess.run(["time", "-f", "%M", *job], capture_output=True, text=True, check=True)
            figures.append((json.loads(done.stdout)["median_ms"], int(done.stderr.split()[-1]) / 1024))
    return figures


def main(bprop: str) -> None:
    for name in WORKLOADS:
        base = measure(bprop, name, 1)
        print(name, *(f"{mode} {memory:.0f} MiB" for mode, (_, memory) in zip(MODES, base, strict=True)), sep=", ")
        if name in ("chain", "elementwise"):
            # The scales take turns, and the lowest figure of each counts.
            rounds = [(measure(bprop, name, 1), measure(bprop, name, 10)) for _ in range(ROUNDS)]
            small, large = np.min(rounds, axis=0)
            for mode, (time, memory) in zip(MODES, large / small, strict=True):
                print(f"  SCALE=10, {mode}: time {time:.1f}x, memory {memory:.1f}x")


if __name__ == "__main__":
    main(sys.argv[1])
