"""What the package offers stays: a line that leaves the snapshot, or changes, breaks a user's program."""

import inspect
import os
from pathlib import Path

import bprop
import bprop.numpy
import bprop.onnx

SNAPSHOT = Path(__file__).parents[2] / "tests" / "api" / "python.txt"


def described(name, item):
    if inspect.isclass(item):
        yield f"class {name}"
        own = [base for base in reversed(item.__mro__) if base.__module__.startswith("bprop")]
        for member, value in {member: value for base in own for member, value in vars(base).items()}.items():
            is_operator = member.startswith("__") and inspect.isfunction(value)
            if is_operator or not member.startswith("_"):
                yield from described(f"{name}.{member}", value)
    elif inspect.ismodule(item):
        later = [member for member in vars(item) if not member.startswith("_")] if item is bprop else []
        # These appear once they are used, and need their frameworks.
        later = [member for member in later if member not in ("jax", "torch")]
        for member in {*item.__all__, *later}:
            value = getattr(item, member)
            yield from described(f"{name}.{member}", None if member == "ndarray" else value)
    elif inspect.isfunction(item):
        parameters = inspect.signature(item).parameters.values()
        yield f"{name}{inspect.Signature([one.replace(annotation=one.empty) for one in parameters])}"
    else:
        yield name


def test_the_public_api_is_that_of_the_snapshot():
    found = sorted(described("bprop", bprop))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text("\n".join(found) + "\n")
    assert found == SNAPSHOT.read_text().splitlines()
