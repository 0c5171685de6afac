"""Puts FP16 into the graph's own types, since TensorRT 11 takes precision from nowhere else.

Only convolutions and matrix products start an FP16 stretch, and only steps that cannot overflow or lose small
numbers carry it on. So norms, softmax, masks and box decoding stay FP32 in any model, with no list of them.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from vqla.errors import VqlaError
from vqla_export.graph import nodes_within
from vqla_export.probe import Weights

STARTS = {"Conv", "MatMul", "Gemm"}
CARRIES = {
    "Relu",
    "Add",
    "Resize",
    "MaxPool",
    "Reshape",
    "Transpose",
    "Split",
    "Slice",
    "Squeeze",
    "Unsqueeze",
    "Gather",
}
HALF, FLOAT = TensorProto.FLOAT16, TensorProto.FLOAT


def to_fp16(graph: onnx.ModelProto, modules: tuple[str, ...]) -> onnx.ModelProto:
    """Run the heavy work of `modules` in FP16, in place. Inputs and outputs keep their types."""
    body, weights = graph.graph, Weights(graph)
    types = {value.name: value.type.tensor_type.elem_type for value in (*body.input, *body.value_info, *body.output)}
    types |= {tensor.name: tensor.data_type for tensor in body.initializer}
    heavy = {node.name for node in nodes_within(graph, modules)}
    nodes: list[onnx.NodeProto] = []
    halves: set[str] = set()  # values that are made in FP16
    converted: set[str] = set()

    def as_type(name: str, kind: int) -> str:
        if (name in halves) == (kind == HALF):
            return name
        other = f"{name}.{'fp16' if kind == HALF else 'fp32'}"
        if other not in converted:
            converted.add(other)
            if name in weights:
                body.initializer.append(numpy_helper.from_array(_halved(weights[name], name), other))
            else:
                nodes.append(helper.make_node("Cast", [name], [other], name=other, to=kind))
        return other

    for node in body.node:
        # Resize's other float inputs are scales, which the standard keeps in FP32.
        operands = [index for index, name in enumerate(node.input) if types.get(name) == FLOAT]
        operands = operands[:1] if node.op_type == "Resize" else operands
        values = [node.input[index] for index in operands if node.input[index] not in weights]
        carries = node.op_type in CARRIES and halves.issuperset(values) and _no_masks(node, operands, weights)
        half = node.name in heavy and bool(values) and (node.op_type in STARTS or carries)
        for index in operands:
            node.input[index] = as_type(node.input[index], HALF if half else FLOAT)
        if half:
            halves.update(node.output)
        nodes.append(node)

    for value in body.value_info:
        if value.name in halves:
            value.type.tensor_type.elem_type = HALF
    _set_nodes(graph, nodes)
    used = {name for node in body.node for name in node.input}
    for index in reversed(range(len(body.initializer))):
        if body.initializer[index].name not in used:
            del body.initializer[index]
    return graph


def _no_masks(node: onnx.NodeProto, operands: list[int], weights: Weights) -> bool:
    """A constant such as a mask of -1e9 keeps its step in FP32."""
    constants = (node.input[index] for index in operands if node.input[index] in weights)
    return all(np.abs(weights[name]).max() < 1e3 for name in constants)


def _halved(values: np.ndarray, name: str) -> np.ndarray:
    if max(values.max(), -values.min()) > np.finfo(np.float16).max:
        raise VqlaError(f"the weight {name} is too large for FP16; export without --fp16")
    return values.astype(np.float16)


def with_gpu_rounding(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Make an FP16 graph compute on a CPU as on a GPU, in place: sums in FP32, each result rounded to FP16.

    CPU runtimes run FP16 graphs in FP32 throughout, which would hide both rounding and overflow.
    """
    body = graph.graph
    halves = {value.name for value in body.value_info if value.type.tensor_type.elem_type == HALF}
    nodes = []
    for node in body.node:
        nodes.append(node)
        if node.op_type == "Cast" and helper.get_node_attr_value(node, "to") == HALF:
            halves.add(node.output[0])
            node.attribute[0].i = FLOAT
        for index, name in enumerate(node.output):
            if name in halves:
                node.output[index] = f"{name}.exact"
                nodes.append(helper.make_node("Cast", [f"{name}.exact"], [f"{name}.rounded"], to=HALF))
                nodes.append(helper.make_node("Cast", [f"{name}.rounded"], [name], to=FLOAT))
    weights = Weights(graph)
    for tensor in body.initializer:
        if tensor.data_type == HALF:
            weights[tensor.name] = weights[tensor.name].astype(np.float32)
    body.ClearField("value_info")
    _set_nodes(graph, nodes)
    return graph


def _set_nodes(graph: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    graph.graph.ClearField("node")
    graph.graph.node.extend(copies.node)
