import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import bprop


@pytest.fixture(params=["eager", "jit"])
def engine(request):
    """A wrapper that runs a function in one of the two engines."""
    return bprop.jit if request.param == "jit" else lambda f: f


@pytest.fixture
def run():
    """Runs a program of this environment in the repository, since opting out lasts as long as a process."""

    def run_program(program, *arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if "PY_BPROP" not in name} | variables
        command = [Path(sys.executable).with_name(program), *map(textwrap.dedent, arguments)]
        root = Path(__file__).parents[2]
        return subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True, timeout=120)

    return run_program
