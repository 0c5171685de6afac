"""What a practitioner would use instead: a YOLO nano in OpenVINO INT8, with random weights, on its fastest path."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

PEERS = ("yolo26n", "yolo11n")
PACKAGES = ("ultralytics", "nncf")
WIDTH, HEIGHT = 320, 256
CLASSES, BEST = 7, 10


def missing_packages() -> list[str]:
    return [name for name in PACKAGES if not find_spec(name)]


def build_peer(name: str, frames: Sequence[np.ndarray], folder: Path) -> Callable[[np.ndarray], object]:
    """Bare: a resize, the fused network wholly in INT8, and its best boxes with no suppression of repeats."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(folder), YOLO_VERBOSE="false", NNCF_CI="1")
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        import nncf
        import openvino as ov
        from ultralytics import settings
        from ultralytics.nn.tasks import DetectionModel

        settings.update({"sync": False})
        network = DetectionModel(f"{name}.yaml", nc=CLASSES, verbose=False)
        small = [cv2.resize(frame, (WIDTH, HEIGHT))[None] for frame in frames]
        batch = torch.tensor(np.concatenate(small)).permute(0, 3, 1, 2) / 255
        with torch.no_grad():
            for _ in range(30):  # its norms learn their statistics, or else its maps would fade to nothing
                network(batch[:2])
        network = network.eval().fuse(verbose=False)
        head: Any = network.model[-1]
        head.export, head.format, head.postprocess = True, "onnx", lambda boxes: boxes.mT  # NumPy is quicker at that
        network(batch[:1])  # it keeps its anchors from the first call
        graph = ov.convert_model(torch.export.export(network, (batch[:1],)), input=[1, 3, HEIGHT, WIDTH])
        steps = ov.preprocess.PrePostProcessor(graph)
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255)
        graph = nncf.quantize(
            steps.build(), nncf.Dataset(small[:4]), subset_size=4, preset=nncf.QuantizationPreset.MIXED
        )
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = ov.Core().compile_model(graph, "CPU", options).create_infer_request()

    def step(frame: np.ndarray) -> np.ndarray:
        request.set_input_tensor(ov.Tensor(cv2.resize(frame, (WIDTH, HEIGHT))[None], shared_memory=True))
        (rows,) = request.infer(share_outputs=True)[0]
        return rows[:, np.argpartition(rows[4:].max(axis=0), -BEST)[-BEST:]]

    return step
