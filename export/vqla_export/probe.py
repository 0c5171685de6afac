"""Access to a graph's weights, and to the values inside it."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper


class Weights:
    """A graph's initialisers as arrays, by name."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        self._tensors = {tensor.name: tensor for tensor in graph.graph.initializer}

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._tensors[name])

    def __setitem__(self, name: str, values: np.ndarray) -> None:
        self._tensors[name].CopyFrom(numpy_helper.from_array(values, name))

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._tensors[name].dims)


def probe(
    graph: onnx.ModelProto, names: Collection[str], images: Sequence[np.ndarray]
) -> Iterator[dict[str, np.ndarray]]:
    """The named values, which depend on the image alone, for each image."""
    part = onnx.utils.Extractor(graph).extract_model(["picture"], sorted(names))
    session = ort.InferenceSession(part.SerializeToString(), providers=["CPUExecutionProvider"])
    for image in images:
        yield dict(zip(sorted(names), session.run(None, {"picture": image}), strict=True))
