"""The threads that bprop uses, and the limits that turn a runaway program into an error. They hold for the process."""

from . import _native

__all__ = [
    "call_depth",
    "release_memory",
    "set_call_depth",
    "set_tensor_bytes",
    "set_threads",
    "tensor_bytes",
    "threads",
]


def _count(name: str, given: int) -> int:
    if given < 0:
        raise ValueError(f"`{name}` must not be negative, as {given} is")
    return given


def threads() -> int:
    """The number of threads: one for each core, unless `set_threads` or `BPROP_THREADS` says otherwise."""
    return _native.threads()


def set_threads(count: int) -> None:
    """Set the number of threads, up to 1,024. Zero restores the default. Results do not depend on it."""
    _native.set_threads(_count("count", count))


def tensor_bytes() -> int:
    """The most bytes that one tensor may take: 16 GiB unless set."""
    return _native.max_tensor_bytes()


def set_tensor_bytes(bytes: int) -> None:
    """Set `tensor_bytes`."""
    _native.set_tensor_bytes(_count("bytes", bytes))


def call_depth() -> int:
    """How deep calls may nest in a compiled program, where each trip of a loop is two: 2,097,152 unless set."""
    return _native.call_depth()


def set_call_depth(calls: int) -> None:
    """Set `call_depth`."""
    _native.set_call_depth(_count("calls", calls))


def release_memory() -> None:
    """Free the buffers that this thread keeps for reuse."""
    _native.release_memory()
