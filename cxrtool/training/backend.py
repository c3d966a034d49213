"""Keras, loaded quietly, and the module that compiles for its backend."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from cxrtool.errors import CxrError


@cache
def load() -> Any:
    """Call this before importing anything that imports Keras."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    name = sys.modules["keras"].backend.backend() if "keras" in sys.modules else os.environ.get("KERAS_BACKEND")
    if (name := name or "tensorflow") not in ("tensorflow", "jax"):
        raise CxrError(f"KERAS_BACKEND={name}: cxrtool runs on tensorflow or jax.")
    os.environ["KERAS_BACKEND"] = name
    with _muted(), _without_extras(name):
        collecting = gc.isenabled()
        gc.disable()  # The import makes a million objects that all stay.
        try:
            module = import_module(f"cxrtool.training.{name}_backend")
        except ImportError as error:
            raise CxrError(f'Keras cannot start on {name}: {error}. For JAX, run: pip install ".[jax]"') from None
        finally:
            if collecting:
                gc.enable()
        module.set_up()
    return module


def gpus() -> list[str]:
    return list(load().gpus())


def device() -> str:
    return f"GPU ({gpus()[0]})" if gpus() else "CPU"


@contextmanager
def memory_guard(batch_size: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, MemoryError) and not load().is_out_of_memory(error):
            raise
        advice = f"--set batch_size={batch_size // 2}" if batch_size > 1 else "a smaller --size"
        raise CxrError(f"The {device()} ran out of memory with batches of {batch_size}. Try {advice}.") from None


@contextmanager
def _without_extras(backend: str) -> Iterator[None]:
    """Keras and TensorFlow import these if they can, for features of no use here, which takes a third of their start.

    A program that uses cxrtool as a library may want those features, so only the command line does without.
    """
    extras = {"matplotlib", "pandas", "sklearn", "jax" if backend == "tensorflow" else "tensorflow"}
    hidden = [name for name in extras if name not in sys.modules and "CXRTOOL_COMMAND_LINE" in os.environ]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def _muted() -> Iterator[None]:
    """TensorFlow's C++ writes to standard error before any log level applies."""
    sys.stderr.flush()
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)
