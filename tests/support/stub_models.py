"""Tiny model files whose outputs are known. `python tests/support/stub_models.py` writes the two that ctest uses."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from vqla.imaging.preprocessing import InputSpec
from vqla.model.metadata import DETECTIONS, QUADRANTS, Description, Detector, Question
from vqla.model.model_file import ModelFile

# The confidence is a checksum that changes with any byte of the input. An input of one colour has no signal.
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
# The probabilities are the table's, and the signal is the input's first byte over 256.
TABLE = """
    probabilities = Gather(table, questions)
    flat = Reshape(picture, everything)
    first = Gather(flat, start)
    level = Cast <to = 1> (first)
    signal = Div(level, levels)
"""
# The input's first byte picks the detections.
LISTING = """
    probabilities = Gather(table, questions)
    signal = Identity(one)
    flat = Reshape(picture, everything)
    first = Gather(flat, start)
    level = Cast <to = 7> (first)
    detections = Gather(frames, level)
"""
DETECTOR = Detector(
    ("grasper", "hook", "needle driver"), ("grasper",), {"needle driver": "robotic"}, 0.4, 0.45, 0.6, 0.9, 0.2
)
LISTING_QUESTIONS = (
    *(
        question
        for tool in DETECTOR.tools
        for question in (
            Question(f"Where is the {tool}?", "location", tool, (), (*QUADRANTS, "not-visible"), from_box=True),
            Question(f"Is the {tool} visible?", "presence", tool, (), ("no", "yes"), absent="no"),
        )
    ),
    Question("What is the hook doing?", "state", "hook", (), ("cut", "idle", "not-visible")),
    Question("Which tools are visible?", "tools", None, (), ("none",), has_box=False, absent="none"),
)
GRASPER, HOOK, FOREIGN = (0.96, 0.03, 0.01), (0.03, 0.96, 0.01), (0.03, 0.01, 0.96)


def detection(x, y, classes=GRASPER, score=0.9, side=0.2):
    """A row for `listing_model`, with its tip near its top left corner."""
    return [
        x - side / 2,
        y - side / 2,
        x + side / 2,
        y + side / 2,
        x - side / 4,
        y - side / 4,
        score,
        *classes,
        0.7,
        0.3,
    ]


def random_detections(rng):
    return [
        detection(*rng.uniform(0.15, 0.85, 2), rng.dirichlet([0.5, 0.5, 0.2]), rng.random(), rng.uniform(0.05, 0.3))
        for _ in range(rng.integers(5))
    ]


def listing_model(path, frames):
    """An input of grey level n gets the detections `frames[n]`."""
    answers = tuple(dict.fromkeys(answer for question in LISTING_QUESTIONS for answer in question.answers))
    description = Description("stub", InputSpec(4, 4, "linear"), LISTING_QUESTIONS, answers, detector=DETECTOR)
    table = np.zeros((256, DETECTIONS, description.detection_columns), np.float32)
    for level, rows in enumerate(frames):
        table[level, : len(rows)] = np.reshape(rows, (-1, table.shape[2]))
    shape = (len(LISTING_QUESTIONS), len(answers))
    constants = {"table": np.zeros(shape, np.float32), "one": np.float32([1]), "start": 0, "frames": table}
    return _write(path, description, LISTING, constants, np.zeros((shape[0], 4)))


def grey(level):
    return np.full((100, 200, 3), level, np.uint8)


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
    listed = f", float[{DETECTIONS}, {description.detection_columns}] detections" if description.detector else ""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18]>
        stub (uint8[{spec.height}, {spec.width}, 3] picture, int32[Q] questions)
            => (float[Q, {len(description.answers)}] probabilities, float[Q, 4] boxes, float[1] signal{listed})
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
