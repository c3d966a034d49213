"""A researcher's own function, named as `file.py:function`."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from cxrtool.errors import CxrError, UsageError


def is_plugin(name: str) -> bool:
    return ".py:" in name or name.endswith(".py")


@dataclass(frozen=True)
class Plugin:
    """A file that the user named in this very command. Stored records hold only `label` and `digest`."""

    path: str
    function: str
    digest: str

    @classmethod
    def named(cls, name: str) -> Plugin:
        file, separator, function = name.rpartition(".py:")
        if not separator or not function:
            raise UsageError(f"{name}: name the function too, as in {name.rstrip(':')}:my_function.")
        path = Path(f"{file}.py").expanduser().resolve()
        return cls(str(path), function, _digest(path))

    @classmethod
    def trusted(cls, label: str, digest: str, files: Iterable[str | Path]) -> Plugin:
        """The plug-in that a saved run used, if it is among the files that the user trusts."""
        file, _, function = label.rpartition(":")
        for path in map(Path, files):
            if _digest(path) == digest:
                return cls(str(path.resolve()), function, digest)
        raise CxrError(
            f"This run needs code from {file}, and a saved run never executes code by itself. "
            f"Add --trust path/to/{file}, with the content that the file had in training."
        )

    @property
    def label(self) -> str:
        return f"{Path(self.path).name}:{self.function}"

    def load(self) -> Callable[..., Any]:
        function = getattr(_execute(self.path, self.digest), self.function, None)
        if not callable(function):
            raise UsageError(f"{self.path} defines no function {self.function!r}.")
        return function

    def call(self, *arguments: Any, **settings: Any) -> Any:
        function = self.load()
        try:
            return function(*arguments, **settings)
        except Exception as error:
            raise CxrError(f"{self.label} failed: {type(error).__name__}: {error}") from error


def _digest(path: Path) -> str:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def _execute(path: str, digest: str) -> ModuleType:
    # Compiled from the bytes that were hashed: Python's bytecode cache can miss a quick edit.
    source = Path(path).read_bytes()
    if hashlib.sha256(source).hexdigest() != digest:
        raise CxrError(f"{path} changed while it was in use. Run the command again.")
    module = ModuleType(f"cxrtool_plugin_{digest[:12]}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        raise CxrError(f"{path} could not be loaded: {type(error).__name__}: {error}") from error
    return module
