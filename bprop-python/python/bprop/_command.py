"""The `bprop` command that the wheel installs."""

import signal
import sys

from . import _native


def main() -> int:
    """Run the command line of this process, and return its status."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["bprop", *sys.argv[1:]])
