"""Quantises a graph so that one file is fast, and gives the same answers, in OpenVINO and ONNX Runtime."""

import copy
import logging
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from vqla_export.equalisation import equalise_channels
from vqla_export.gptq import round_convolutions
from vqla_export.graph import nodes_within
from vqla_export.probe import Weights

MATRIX_PRODUCTS = ["MatMul", "Gemm"]
GPTQ_IMAGES = 64


class _CalibrationInputs(CalibrationDataReader):
    def __init__(self, images: Sequence[np.ndarray], questions: int) -> None:
        rows = np.arange(questions, dtype=np.int32)
        self._inputs = ({"picture": image, "questions": rows} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def quantize(
    graph: onnx.ModelProto, modules: tuple[str, ...], images: Sequence[np.ndarray], questions: int
) -> onnx.ModelProto:
    """Quantise `modules`, with ranges measured on `images`. The rest, which decodes boxes, stays in float."""
    nodes = _integer_nodes(graph, modules)
    equalise_channels(graph, [node for node in nodes if node.op_type not in MATRIX_PRODUCTS], images)
    round_convolutions(graph, [node for node in nodes if node.op_type == "Conv"], images[:GPTQ_IMAGES])
    logging.disable(logging.WARNING)  # it advises preprocessing that the tracer has already done
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "int8.onnx")
            quantize_static(
                graph,
                path,
                _CalibrationInputs(images, questions),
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
            return _quantised_before_transposing(onnx.load(path))
    finally:
        logging.disable(logging.NOTSET)


def _quantised_before_transposing(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Runtimes convolve with the colours last, as the image has them, and so drop a transpose of integers."""
    nodes = graph.graph.node
    readers = defaultdict(list)
    for node in nodes:
        for name in node.input:
            readers[name].append(node)
    for first in nodes:
        if first.op_type != "Transpose" or [node.op_type for node in readers[first.output[0]]] != ["QuantizeLinear"]:
            continue
        (second,) = readers[first.output[0]]
        third = readers[second.output[0]][0]
        if [node.op_type for node in readers[third.output[0]]] == ["Conv"]:
            source, result, transpose = first.input[0], third.output[0], copy.deepcopy(first)
            first.CopyFrom(second)
            second.CopyFrom(third)
            third.CopyFrom(transpose)
            first.input[0], third.output[0] = source, result
            first.output[0] = second.input[0] = f"{source}.bytes"
            second.output[0] = third.input[0] = f"{source}.rounded"
            break
    return graph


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
