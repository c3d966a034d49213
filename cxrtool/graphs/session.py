"""Running a graph on ONNX Runtime."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from cxrtool import parallel

_CPU = "CPUExecutionProvider"
# Float32 stays float32, and no algorithm is chosen by timing it, so every run gives the same numbers.
_CUDA = "CUDAExecutionProvider", {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
_PIXELS_A_CALL = 2**15  # A call's maps then stay in the processor's cache.
_PIXELS_A_CALL_ON_A_GPU = 2**21


class Session:
    """Threads may share it. A call runs on one core, so its result does not depend on how many there are."""

    def __init__(self, model: bytes, weights: Mapping[str, np.ndarray] | None = None, may_use_gpu: bool = True) -> None:
        options = runtime().SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Whatever fails is raised too.
        options.use_deterministic_compute = True
        self._weights = {name: runtime().OrtValue.ortvalue_from_numpy(each) for name, each in (weights or {}).items()}
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        providers = [_CUDA, _CPU] if may_use_gpu and has_cuda() else [_CPU]
        self._session = runtime().InferenceSession(model, options, providers, enable_fallback=False)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.is_on_gpu = _CUDA[0] in self._session.get_providers()

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        feed = {name: np.ascontiguousarray(each) for name, each in zip(self._inputs, inputs, strict=True)}
        return list(self._session.run(None, feed))

    def in_batches(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """For any number of rows, on every core. The first input is the images `(N, H, W, C)`."""
        images = inputs[0]
        step = max(1, (_PIXELS_A_CALL_ON_A_GPU if self.is_on_gpu else _PIXELS_A_CALL) // images[0, ..., 0].size)

        def run(start: int) -> Sequence[np.ndarray]:
            return self(*(each[start : start + step].astype(np.float32, copy=False) for each in inputs))

        spread = map if self.is_on_gpu else parallel.thread_map
        return [np.concatenate(parts) for parts in zip(*spread(run, range(0, len(images), step)))]


@cache
def runtime() -> Any:
    """The module onnxruntime, which would report its use to its makers unless it is told not to before it starts."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # In case the caller's own program has started it already.
    return onnxruntime


@cache
def has_cuda() -> bool:
    """Only the package onnxruntime-gpu has it."""
    if _CUDA[0] not in runtime().get_available_providers() or not parallel.may_have_gpu():
        return False
    runtime().preload_dlls()  # Finds the CUDA libraries that pip installed.
    return True
