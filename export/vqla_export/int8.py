"""Quantises a graph so that one file is fast, and gives the same answers, in OpenVINO and ONNX Runtime."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from vqla_export.balancing import balance_channels
from vqla_export.graph import nodes_within
from vqla_export.probe import Weights
from vqla_export.rounding import round_convolutions

MATRIX_PRODUCTS = ["MatMul", "Gemm"]
ROUNDING_PICTURES = 64


class _Pictures(CalibrationDataReader):
    def __init__(self, pictures: Sequence[np.ndarray], questions: int) -> None:
        rows = np.arange(questions, dtype=np.int32)
        self._inputs = ({"picture": picture, "questions": rows} for picture in pictures)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def quantize(
    graph: onnx.ModelProto, modules: tuple[str, ...], pictures: Sequence[np.ndarray], questions: int
) -> onnx.ModelProto:
    """Quantise `modules`, with ranges measured on `pictures`. The rest, which decodes boxes, stays in float."""
    nodes = _integer_nodes(graph, modules)
    balance_channels(graph, [node for node in nodes if node.op_type not in MATRIX_PRODUCTS], pictures)
    round_convolutions(graph, [node for node in nodes if node.op_type == "Conv"], pictures[:ROUNDING_PICTURES])
    logging.disable(logging.WARNING)  # it advises preprocessing that the tracer has already done
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "int8.onnx")
            quantize_static(
                graph,
                path,
                _Pictures(pictures, questions),
                nodes_to_quantize=[node.name for node in nodes],
                per_channel=True,
                use_external_data_format=True,  # the graph may be over 2 GB
                activation_type=QuantType.QUInt8,
                reduce_range=True,  # 7-bit weights cannot saturate on x86 processors without VNNI
                extra_options={
                    "CalibMovingAverage": True,
                    "OpTypesToExcludeOutputQuantization": MATRIX_PRODUCTS,
                },
            )
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def _integer_nodes(graph: onnx.ModelProto, modules: tuple[str, ...]) -> list[onnx.NodeProto]:
    """The layers with weights, and the steps between convolutions, so that maps stay in integers throughout."""
    weights = Weights(graph)
    maps: set[str] = set()
    chosen = []
    for node in nodes_within(graph, modules):
        if node.op_type == "Conv" or (node.op_type in ("Relu", "Add", "Resize", "MaxPool") and node.input[0] in maps):
            maps.update(node.output)
            chosen.append(node)
        elif node.op_type in MATRIX_PRODUCTS and node.input[1] in weights:
            chosen.append(node)
    return chosen
