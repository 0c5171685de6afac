"""ONNX Runtime on the CPU."""

import numpy as np
import onnxruntime as ort

from vqla.backends.cpu import CpuRunner
from vqla.model.model_file import ModelFile
from vqla.model.results import Outputs


def session_options(threads: int | None) -> ort.SessionOptions:
    ort.disable_telemetry_events()  # for programs that loaded it before vqla
    ort.set_default_logger_severity(4)  # failures are raised; it would also print them
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # Between frames its threads would otherwise spin on the cores that decoding needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


class OnnxRuntime:
    def __init__(self, model: ModelFile, threads: int | None) -> None:
        self._spec, self._outputs = model.description.input_spec, model.description.output_names
        self._session = ort.InferenceSession(
            model.source(), session_options(threads), providers=["CPUExecutionProvider"]
        )

    def runner(self, rows: np.ndarray) -> CpuRunner:
        def run(model_input: np.ndarray) -> Outputs:
            return Outputs(*self._session.run(self._outputs, {"picture": model_input, "questions": rows}))

        return CpuRunner(self._spec, run)


load = OnnxRuntime
