"""Tiny model files whose outputs are known. `python tests/support/stub_models.py` writes the two that ctest uses."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from vqla.imaging.preprocessing import InputSpec
from vqla.model.metadata import Description, Question
from vqla.model.model_file import ModelFile

# The confidence is a checksum that changes with any byte of the picture. A picture of one colour has no signal.
CHECKSUM = """
    flat = Reshape(picture, everything)
    bytes = Cast <to = 7> (flat)
    places = Range(one, past_the_end, one)
    squares = Mul(places, places)
    residues = Mod(squares, below_prime)
    weights = Add(residues, one)
    products = Mul(bytes, weights)
    total = ReduceSum(products)
    checksum = Mod(total, prime)
    scale = Cast <to = 1> (checksum)
    rows = Gather(table, questions)
    probabilities = Mul(rows, scale)
    levels = Cast <to = 1> (picture)
    lightest = ReduceMax(levels, rows_and_columns)
    darkest = ReduceMin(levels, rows_and_columns)
    spreads = Sub(lightest, darkest)
    spread = Reshape(spreads, everything)
    signal = ReduceSum(spread)
"""
# The probabilities are the table's, and the signal is the picture's first byte over 256.
TABLE = """
    probabilities = Gather(table, questions)
    flat = Reshape(picture, everything)
    first = Gather(flat, start)
    level = Cast <to = 1> (first)
    signal = Div(level, levels)
"""


def checksum_model(path, spec):
    questions = tuple(Question(f"Where is the {tool} located?", "location") for tool in ("grasper", "hook", "clipper"))
    description = Description("stub", spec, questions, ("left-top", "right-top", "left-bottom"))
    constants = {"one": 1, "past_the_end": math.prod((spec.height, spec.width, 3)) + 1, "rows_and_columns": [0, 1]}
    constants |= {"prime": 9973, "below_prime": 9972, "table": np.eye(3, dtype=np.float32) / 10_000}
    return _write(path, description, CHECKSUM, constants, np.tile([0.1, 0.2, 0.7, 0.9], (3, 1)))


def table_model(path, questions, answers, probabilities, boxes):
    description = Description("stub", InputSpec(4, 4, "linear"), tuple(questions), tuple(answers))
    constants = {"table": np.float32(probabilities), "start": [0], "levels": np.float32(256)}
    return _write(path, description, TABLE, constants, boxes)


def _write(path, description, nodes, constants, boxes):
    spec = description.input_spec
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18]>
        stub (uint8[{spec.height}, {spec.width}, 3] picture, int32[Q] questions)
            => (float[Q, {len(description.answers)}] probabilities, float[Q, 4] boxes, float[1] signal)
        {{ {nodes} boxes = Gather(box_table, questions) }}
    """)
    for name, value in (constants | {"everything": [-1], "box_table": np.float32(boxes)}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    onnx.helper.set_model_props(model, ModelFile(path, description, "fp32", "0").metadata())
    onnx.save(model, path)
    return path


if __name__ == "__main__":
    for name in ("linear", "antialias"):
        checksum_model(Path(__file__).parents[2] / f"engine/native/tests/{name}.onnx", InputSpec(24, 32, name))
