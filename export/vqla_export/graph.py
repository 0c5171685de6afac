"""Traces a checkpoint into an ONNX graph, and makes a graph into a model file."""

import ast
import hashlib
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch

from vqla.model.metadata import Description
from vqla.model.model_file import INPUTS, ModelFile, weights_file
from vqla_training.models.wrappers import InferenceWrapper

OPSET = 18  # ONNX Runtime's CUDA provider lags behind on later ones
LARGEST_FILE = 2_000_000_000  # bytes of weights; a protobuf message must stay under 2 GiB
SMALLEST_BESIDE = 4096  # bytes; runtimes need shapes and other small tensors in the graph itself


def trace(inference: InferenceWrapper, description: Description) -> onnx.ModelProto:
    image = torch.zeros(description.input_spec.height, description.input_spec.width, 3, dtype=torch.uint8)
    rows = torch.zeros(3, dtype=torch.int32)  # the tracer takes an axis of length 1 for a constant
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            inference,
            (image, rows),
            input_names=INPUTS,
            output_names=description.output_names,
            dynamic_shapes=(None, {0: "Q"}),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def nodes_within(graph: onnx.ModelProto, modules: tuple[str, ...]) -> list[onnx.NodeProto]:
    """The nodes that were traced from these submodules of the model."""
    prefixes = tuple(f"wrapper.model.{name}." for name in modules)
    return [
        node
        for node in graph.graph.node
        for entry in node.metadata_props
        if entry.key == "pkg.torch.onnx.name_scopes"
        and any(f"{scope}.".startswith(prefixes) for scope in ast.literal_eval(entry.value))
    ]


def save(graph: onnx.ModelProto, description: Description, precision: str, path: Path) -> None:
    """Write the graph with its description, and without the tracer's notes, which hold local paths."""
    body = graph.graph
    parts: list[Any] = [graph, body, *body.node, *body.input, *body.output, *body.value_info, *body.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    weights, sizes = hashlib.sha256(), []
    for tensor in body.initializer:
        weights.update(data := tensor.raw_data)
        sizes.append(len(data))
    metadata = ModelFile(path, description, precision, weights.hexdigest()).metadata()
    if _needs_weights_file(graph):
        metadata["vqla.weights_file"] = weights_file(path).name
        metadata["vqla.weights_file_bytes"] = str(sum(size for size in sizes if size > 2 * SMALLEST_BESIDE))
    onnx.helper.set_model_props(graph, metadata)
    write(graph, path)


def write(graph: onnx.ModelProto, path: Path) -> None:
    beside, location = _needs_weights_file(graph), weights_file(path).name
    onnx.save(graph, path, "protobuf", save_as_external_data=beside, location=location, size_threshold=SMALLEST_BESIDE)


def _needs_weights_file(graph: onnx.ModelProto) -> bool:
    return sum(len(tensor.raw_data) for tensor in graph.graph.initializer) > LARGEST_FILE
