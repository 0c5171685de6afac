"""Reads EndoVis-18-VQLA and EndoVis-17-VQLA in their released formats."""

import re
from pathlib import Path

import numpy as np

from vqla.errors import VqlaError
from vqla.model.metadata import QUADRANTS
from vqla.model.queries import quadrant
from vqla_training.data.formats.text import parse_box, read_lines
from vqla_training.data.labels import Dataset, LabelledFrame, LabelledObject, Topic, plain_name

TOOLS = [
    "bipolar_forceps",
    "prograsp_forceps",
    "monopolar_curved_scissors",
    "ultrasound_probe",
    "large_needle_driver",
    "suction",
    "clip_applier",
    "stapler",
]
QUESTIONS = (
    "What organ is being operated?",
    *(f"What is the state of {tool}?" for tool in TOOLS),
    *(f"Where is {tool} located?" for tool in TOOLS),
)
# In the order of the authors' classifiers.
ANSWERS = (
    *[
        "kidney",
        "Idle",
        "Grasping",
        "Retraction",
        "Tissue_Manipulation",
        "Tool_Manipulation",
        "Cutting",
        "Cauterization",
        "Suction",
    ],
    *["Looping", "Suturing", "Clipping", "Staple", "Ultrasound_Sensing"],
    *QUADRANTS,
)
VAL_SEQUENCES = {"seq_1", "seq_5", "seq_16"}
FRAME_SIZE = (1280, 1024)
PATTERNS = {
    "location": r"where is (?:the )?(?P<subject>.+) located",
    "state": r"what is the state of (?:the )?(?P<subject>.+)",
    "organ": r"what organ is being operated",
}
# Some releases give locations relative to the kidney; boxes near the middle explain a few other mismatches.
QUADRANT_RULE_SHARE = 0.95


def read_endovis(root: Path) -> Dataset | None:
    files = sorted([*root.glob("seq_*/vqla/label/[!.]*_QA.txt"), *root.glob("vqla/label/[!.]*.txt")])
    if not files:
        return None
    wording: dict[Topic, str] = {}
    frames = [_read_frame(path, root, wording) for path in files]
    follows_rule = [
        plain_name(answer) == plain_name(quadrant(np.divide(item.box, FRAME_SIZE * 2)))
        for frame in frames
        for item in frame.objects
        for topic, answer in item.answers.items()
        if topic.kind == "location" and answer
    ]
    name = "EndoVis-17" if frames[0].split == "test" else "EndoVis-18"
    return Dataset(root, name, frames, wording, sum(follows_rule) >= QUADRANT_RULE_SHARE * len(follows_rule))


def topic_of(question: str) -> Topic:
    text = plain_name(question).rstrip("? ")
    for kind, pattern in PATTERNS.items():
        if match := re.fullmatch(pattern, text):
            return Topic(kind, match.groupdict().get("subject"))
    raise ValueError(f"{question!r} is not one of EndoVis's questions")


def _read_frame(path: Path, root: Path, wording: dict[Topic, str]) -> LabelledFrame:
    folder = path.parents[2]
    # EndoVis-17 has no sequences: the papers use all of it for external validation.
    split = "test" if folder == root else "val" if folder.name in VAL_SEQUENCES else "train"
    name = path.stem.removesuffix("_QA")
    images = [folder / "left_frames" / (name + suffix) for suffix in (".png", ".jpg")]
    image = next(filter(Path.is_file, images), images[0])
    frame = LabelledFrame(image, split, None if folder == root else folder.name, size=FRAME_SIZE, origin=str(path))
    for origin, line in read_lines(path):
        try:
            cells = [cell.strip() for cell in line.split("|")]
            if len(cells) != 3 or not all(cells):
                raise ValueError("expected question|answer|x1,y1,x2,y2")
            topic = topic_of(cells[0])
            x1, y1, x2, y2 = (corner - 1 for corner in parse_box(cells[2].split(",")))  # they count from 1
        except ValueError as error:
            raise VqlaError(f"{origin}: {error}; correct or remove the line") from None
        wording.setdefault(topic, cells[0])
        frame.objects.append(LabelledObject((x1, y1, x2, y2), {topic: cells[1]}))
    return frame
