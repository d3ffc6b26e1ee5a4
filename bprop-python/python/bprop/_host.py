"""What a Rust program runs to load a file of bprops. It is no part of the package that the file imports."""

import importlib
import io
import linecache
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class LinkedPackage:
    """Imports `bprop` from sources inside the program, ahead of any installed copy."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {name.removesuffix(".__init__"): text for name, text in sources.items()}
        self.packages = {name.removesuffix(".__init__") for name in sources if name.endswith(".__init__")}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package=name in self.packages)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source, file = self.sources[module.__name__], f"<{module.__name__}>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec"), vars(module))


def provide(native: ModuleType, sources: Sequence[tuple[str, str]]) -> None:
    """Make `import bprop` give the program's own package."""
    sys.modules["bprop._native"] = native
    sys.meta_path.insert(0, LinkedPackage({f"bprop.{name}": text for name, text in sources}))
    importlib.import_module("bprop")
    # The interpreter is never shut down, so nothing would flush what a bprop prints.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


def run_file(path: str, source: bytes) -> None:
    """Run a file as a module that can import the files beside it."""
    folder, name = os.path.split(os.path.abspath(path))
    if folder not in sys.path:
        sys.path.append(folder)
    module = ModuleType(f"bprop_rules_{os.path.splitext(name)[0]}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))


def describe(exception: BaseException) -> str:
    """The exception with its traceback, less the frame of `run_file`."""
    frames = exception.__traceback__
    return "".join(traceback.format_exception(type(exception), exception, frames and frames.tb_next)).rstrip()
