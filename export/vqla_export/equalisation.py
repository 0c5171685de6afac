"""Cross-layer equalisation: evens out a feature map's channels, without changing what the graph computes.

An INT8 map has one scale for all its channels, so one large channel leaves the others few levels. A channel
can be scaled up by the convolutions that make it and down again by those that read it.
"""

from collections.abc import Sequence

import numpy as np
import onnx

from vqla_export.probe import Weights, probe

STRENGTH = 0.6  # 1 would make the ranges equal, and move all the unevenness into the readers' weights
SMALLEST_SHARE = 0.01  # a channel that is quiet on these images may not be on others


def equalise_channels(graph: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], images: Sequence[np.ndarray]) -> None:
    """`nodes` are convolutions, and steps between them that pass a channel's scale on unchanged."""
    groups = _linked_maps(graph, nodes)
    peaks: dict[str, np.ndarray] = {}
    for maps in probe(graph, set().union(*groups), images):
        for name, values in maps.items():
            peaks[name] = np.maximum(np.abs(values).max((0, 2, 3)), peaks.get(name, 1e-12))

    weights = Weights(graph)
    for group in groups:
        # Residual maps share their scales, so these lie between what suits the largest and what suits most.
        logs = np.log([peaks[name] for name in group])
        ranges = np.exp((logs.max(0) + logs.mean(0)) / 2)
        scales = (ranges / ranges.max()).clip(min=SMALLEST_SHARE) ** -STRENGTH
        for node in (node for node in nodes if node.op_type == "Conv"):
            if node.output[0] in group:
                for name in node.input[1:]:
                    weights[name] = (weights[name].T * scales).T
            if node.input[0] in group:
                weight = weights[node.input[1]]
                by_group = scales.reshape(-1, weight.shape[1], 1, 1)
                weights[node.input[1]] = weight / by_group.repeat(len(weight) // len(by_group), axis=0)


def _linked_maps(graph: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> list[set[str]]:
    """Sets of maps that must be scaled alike, less those that anything outside `nodes` makes or reads."""
    groups: list[set[str]] = []
    for node in nodes:
        operands = {"Conv": 0, "Add": 2}.get(node.op_type, 1)
        linked = {node.output[0], *node.input[:operands]}
        merged = linked.union(*(group for group in groups if group & linked))
        groups = [*(group for group in groups if not group & linked), merged]
    inside, made = {node.name for node in nodes}, {node.output[0] for node in nodes}
    read_outside = {name for node in graph.graph.node if node.name not in inside for name in node.input}
    return [group for group in groups if group <= made and not group & read_outside]
