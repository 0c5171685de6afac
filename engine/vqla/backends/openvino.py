"""OpenVINO on the CPU."""

import threading

import numpy as np
import openvino as ov

from vqla.backends.cpu import CpuRunner
from vqla.model_file import OUTPUTS, ModelFile
from vqla.results import Outputs


class OpenVino:
    def __init__(self, model: ModelFile, threads: int | None) -> None:
        self._spec, self._core = model.description.picture, ov.Core()
        self._model = self._core.read_model(model.path)
        self._options: dict[str, object] = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # the default is bfloat16, where the processor has it
            "INFERENCE_NUM_THREADS": threads or 0,
            "ENABLE_CPU_PINNING": False,  # pinned threads cannot make way for decoding
        }
        self._compiled: dict[int, ov.CompiledModel] = {}
        self._lock = threading.Lock()

    def runner(self, rows: np.ndarray) -> CpuRunner:
        request = self._compile(len(rows)).create_infer_request()
        request.set_tensor("questions", ov.Tensor(rows))
        outputs = Outputs(*(request.get_tensor(name).data for name in OUTPUTS))

        def run(picture: np.ndarray) -> Outputs:
            request.set_tensor("picture", ov.Tensor(picture, shared_memory=True))
            request.infer(share_outputs=True)
            return outputs

        return CpuRunner(self._spec, run)

    def _compile(self, questions: int) -> ov.CompiledModel:
        """Fixed shapes run faster, so each number of questions is compiled once."""
        with self._lock:
            if questions not in self._compiled:
                model = self._model.clone()
                model.reshape({"questions": [questions]})
                self._compiled[questions] = self._core.compile_model(model, "CPU", self._options)
            return self._compiled[questions]


load = OpenVino
