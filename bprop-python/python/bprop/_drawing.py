"""What a function is compiled to, and where its time goes."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from . import _native
from ._native import Value
from ._tensor import Tensor, unwrap, wrap
from ._transforms import Arguments, Result
from ._tree import flatten, unflatten

_STAGES = ("traced", "expanded", "fused")
_MOST_SECONDS_TO_RENDER = 20


class Drawing:
    """A program that `draw` has listed. It prints as text, and with Graphviz a notebook shows its picture."""

    def __init__(self, text: str, dot: str) -> None:
        self._text, self._dot = text, dot

    def dot(self) -> str:
        """The program in Graphviz's DOT language, with a box around each fused group."""
        return self._dot

    def __repr__(self) -> str:
        return self._text

    def _repr_svg_(self) -> str | None:
        import subprocess

        try:
            return subprocess.check_output(
                ["dot", "-Tsvg"], input=self._dot, encoding="utf-8", timeout=_MOST_SECONDS_TO_RENDER
            )
        except (OSError, subprocess.SubprocessError):
            return None


def draw(f: Callable[..., Any], *arguments: Any, stage: Literal["traced", "expanded", "fused"] = "fused") -> Drawing:
    """What `jit` makes of `f` for arguments like these, up to a stage. It runs nothing."""
    if stage not in _STAGES:
        raise ValueError(f"`stage` must be one of {_STAGES}, not {stage!r}")
    structure, values = flatten(arguments, keep_numbers=True)

    def flat(values: list[Value]) -> list[Value]:
        return flatten(f(*unflatten(structure, values)), keep_numbers=True)[1]

    return Drawing(*_native.draw(flat, values, _STAGES.index(stage)))


def named(x: Any, name: str) -> Tensor:
    """`x`, with a name that `draw` shows. It costs nothing to run."""
    return wrap(_native.named(unwrap(x), name))


class Entry(NamedTuple):
    """One primitive, or all the fused groups that have the same members."""

    primitives: list[str]
    seconds: float
    calls: int
    bytes: int


class Profile:
    """What ran, the slowest first, and the `seconds` of the whole call. It prints as a table."""

    def __init__(self, table: str, seconds: float, entries: list[Entry]) -> None:
        self._table, self.seconds, self.entries = table, seconds, entries

    def __repr__(self) -> str:
        return self._table


def profile(
    f: Callable[Arguments, Result], /, *arguments: Arguments.args, **keywords: Arguments.kwargs
) -> tuple[Result, Profile]:
    """Call `f`, and measure every kernel that it runs on this thread. Call a compiled function once before."""
    result, table, seconds, entries = _native.profile(lambda: f(*arguments, **keywords))
    return result, Profile(table, seconds, [Entry(*entry) for entry in entries])
