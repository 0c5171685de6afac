"""OpenVINO on the CPU."""

import threading
from contextlib import suppress

import numpy as np
import openvino as ov

from vqla.backends.compile_cache import SealedFile
from vqla.backends.cpu import CpuRunner
from vqla.model.model_file import ModelFile
from vqla.model.results import Outputs


class OpenVino:
    def __init__(self, model: ModelFile, threads: int | None) -> None:
        self._model, self._core = model, ov.Core()
        self._options: dict[str, object] = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # the default is bfloat16, where the processor has it
            "INFERENCE_NUM_THREADS": threads or 0,
            "ENABLE_CPU_PINNING": False,  # pinned threads cannot make way for decoding
        }
        self._compiled: dict[int, ov.CompiledModel] = {}
        self._lock = threading.Lock()

    def runner(self, rows: np.ndarray) -> CpuRunner:
        with self._lock:  # fixed shapes run faster, so each number of questions is compiled once
            if len(rows) not in self._compiled:
                self._compiled[len(rows)] = self._kept_or_compiled(len(rows))
        request = self._compiled[len(rows)].create_infer_request()
        request.set_tensor("questions", ov.Tensor(rows))
        outputs = Outputs(*(request.get_tensor(name).data for name in self._model.description.output_names))

        def run(model_input: np.ndarray) -> Outputs:
            request.set_tensor("picture", ov.Tensor(model_input, shared_memory=True))
            request.infer(share_outputs=True)
            return outputs

        return CpuRunner(self._model.description.input_spec, run)

    def _kept_or_compiled(self, questions: int) -> ov.CompiledModel:
        """Compiling would be half of a command's start-up."""
        if not self._model.is_small:
            return self._compile(questions)
        processor = [self._core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        kept = SealedFile(self._model, ".blob", ov.get_version(), processor, self._options, questions)
        if blob := kept.read():
            with suppress(RuntimeError):  # one that does not load is compiled again
                return self._core.import_model(blob, "CPU", self._options)
        compiled = self._compile(questions)
        with suppress(OSError):  # the next start is only slower
            kept.write(compiled.export_model().getvalue())
        return compiled

    def _compile(self, questions: int) -> ov.CompiledModel:
        graph = self._core.read_model(self._model.source())
        graph.reshape({"questions": [questions]})
        return self._core.compile_model(graph, "CPU", self._options)


load = OpenVino
