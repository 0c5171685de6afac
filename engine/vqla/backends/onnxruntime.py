"""ONNX Runtime on the CPU."""

import numpy as np
import onnxruntime as ort

from vqla.backends import Runner
from vqla.model_file import OUTPUTS, ModelFile
from vqla.results import Outputs


class OnnxRuntime:
    def __init__(self, model: ModelFile, threads: int | None) -> None:
        ort.disable_telemetry_events()  # for programs that loaded it before vqla
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 4  # failures are raised; it would also print them
        # Between frames its threads would otherwise spin on the cores that decoding needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = ort.InferenceSession(model.path, options, providers=["CPUExecutionProvider"])

    def runner(self, rows: np.ndarray) -> Runner:
        return lambda picture: Outputs(*self._session.run(OUTPUTS, {"picture": picture, "questions": rows}))


load = OnnxRuntime
