"""ONNX Runtime's CUDA provider."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout
from functools import partial

import numpy as np
import onnxruntime as ort

from vqla.backends.cuda.driver import Stream
from vqla.backends.cuda.layout import Slot
from vqla.backends.cuda.runner import GpuRunner, Network, Step
from vqla.backends.onnxruntime import session_options
from vqla.errors import VqlaError
from vqla.model.model_file import INPUTS, ModelFile

PROVIDER = "CUDAExecutionProvider"


def cuda_session(model: ModelFile, questions: int, stream: int) -> ort.InferenceSession:
    """A session that runs wholly on the GPU, or an error: left alone, ONNX Runtime falls back to the CPU."""
    if PROVIDER not in ort.get_available_providers():
        raise VqlaError("this ONNX Runtime has no CUDA provider; replace onnxruntime with onnxruntime-gpu")
    options = session_options(threads=1)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_free_dimension_override_by_name("Q", questions)  # so that no shapes are worked out on the CPU
    provider = {"user_compute_stream": str(stream), "enable_cuda_graph": "1", "use_tf32": "0"}
    session = ort.InferenceSession(model.source(), options, providers=[(PROVIDER, provider)], enable_fallback=False)
    if session.get_providers()[0] != PROVIDER:
        raise VqlaError("ONNX Runtime could not start its CUDA provider; check its CUDA and cuDNN libraries")
    return session


class OnnxRuntimeCuda:
    def __init__(self, model: ModelFile, threads: int | None) -> None:
        with redirect_stdout(io.StringIO()):  # it prints what is missing, among the lines of JSON
            ort.preload_dlls()  # the CUDA and cuDNN libraries that pip installed
        self._model = model

    def runner(self, rows: np.ndarray) -> GpuRunner:
        return GpuRunner(self._model.description, rows, partial(_BoundSession, self._model))


class _BoundSession(Network):
    """ONNX Runtime captures again in each thread that runs it, and forbids several. So one of its own always does."""

    def __init__(self, model: ModelFile, slots: dict[str, Slot], address: int, stream: int) -> None:
        self._session = cuda_session(model, slots["questions"].shape[0], stream)
        self._thread = ThreadPoolExecutor(1, "vqla-onnxruntime")
        self._binding = self._session.io_binding()
        for name, slot in slots.items():
            bind = self._binding.bind_input if name in INPUTS else self._binding.bind_output
            bind(name, "cuda", 0, slot.dtype, slot.shape, address + slot.offset)

    def enqueue(self) -> None:
        self._thread.submit(self._session.run_with_iobinding, self._binding).result()

    def capture(self, step: Step, stream: Stream, resources: ExitStack) -> Step:
        """ONNX Runtime has captured the network by itself, in the warm-up, and cannot be captured from outside."""
        return step


load = OnnxRuntimeCuda
