"""Keras, loaded quietly, and the module that compiles for its backend."""

import gc
import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from cxrtool import parallel
from cxrtool.errors import CxrError

_BUILDING = threading.RLock()


def backend() -> Any:
    """The module `on_tensorflow` or `on_jax`. Call this before importing anything that imports Keras."""
    return _started() if _started.cache_info().currsize else _start_alone()


@contextmanager
def building() -> Iterator[None]:
    """Starts Keras, and keeps other threads from building or loading models meanwhile."""
    with _BUILDING:
        _started()
        yield


def _start_alone() -> Any:
    with building():
        return _started()


@cache
def _started() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if platform.machine() == "x86_64":  # TensorFlow leaves these kernels off without AVX-512, and takes twice as long.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    name = sys.modules["keras"].backend.backend() if "keras" in sys.modules else os.environ.get("KERAS_BACKEND")
    if (name := name or "tensorflow") not in ("tensorflow", "jax"):
        raise CxrError(f"KERAS_BACKEND={name}: cxrtool runs on tensorflow or jax.")
    os.environ["KERAS_BACKEND"] = name
    if name == "jax":  # XLA otherwise times a GPU's kernels to choose among them, and adds in any order.
        os.environ["XLA_FLAGS"] = f"--xla_gpu_deterministic_ops=true {os.environ.get('XLA_FLAGS', '')}".strip()
    with _muted(), _quick_import(name):
        try:
            module = import_module(f"cxrtool.backends.on_{name}")
        except ImportError as error:
            raise CxrError(f"Keras cannot start on {name}: {error}. Install it with: pip install {name}") from None
        module.set_up()
    return module


def gpus() -> list[str]:
    return list(backend().gpus())


def has_gpu() -> bool:
    """Keras is started only if there may be one."""
    return parallel.may_have_gpu() and bool(gpus())


def how_to_install_cuda() -> str:
    return f'pip install "{"jax[cuda12]" if os.environ.get("KERAS_BACKEND") == "jax" else "tensorflow[and-cuda]"}"'


def device() -> str:
    return f"GPU ({gpus()[0]})" if gpus() else "CPU"


@contextmanager
def memory_guard(batch_size: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, MemoryError) and not backend().is_out_of_memory(error):
            raise
        advice = f"--set batch_size={batch_size // 2}" if batch_size > 1 else "a smaller --size"
        raise CxrError(f"The {device()} ran out of memory with batches of {batch_size}. Try {advice}.") from None


@contextmanager
def _quick_import(chosen: str) -> Iterator[None]:
    """Hides what Keras imports only if it can, and spares the collector a million objects that all stay.

    That changes the whole process, so a program that uses cxrtool as a library is left alone.
    """
    if "CXRTOOL_COMMAND_LINE" not in os.environ:
        yield
        return
    extras = {"matplotlib", "pandas", "sklearn", "jax" if chosen == "tensorflow" else "tensorflow"}
    hidden = extras - set(sys.modules)
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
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
