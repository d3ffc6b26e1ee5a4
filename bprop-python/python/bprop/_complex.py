"""The two ways in which a rule says that it takes complex numbers."""

from collections.abc import Callable
from typing import Any, TypeVar

Rule = TypeVar("Rule", bound=Callable[..., Any])


def holomorphic(rule: Rule) -> Rule:
    """Say that a rule is right for complex numbers as it is written for real ones, since its function is holomorphic.

    bprop adds the conjugates. Put it below `register`, a primitive's `rule` or `custom_gradient`.
    """
    vars(rule)["_on_complex"] = "holomorphic"
    return rule


def takes_complex(rule: Rule) -> Rule:
    """Say that a rule has its own conjugates: it gives `dL/dre + i dL/dim` for a `dout` in that form."""
    vars(rule)["_on_complex"] = "complex"
    return rule


def on_complex(rule: object) -> str | None:
    """What a rule has said, as the option of `#[bprop]`."""
    return getattr(rule, "_on_complex", None)
