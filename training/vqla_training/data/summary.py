"""What a data set holds, in words and in an image."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vqla._util.text import aligned
from vqla._util.threads import map_ahead, usable_cores
from vqla.errors import VqlaError
from vqla.imaging.colours import Colour, tool_colours
from vqla_training.data.labels import SPLITS, Dataset, LabelledFrame
from vqla_training.data.questions import trainable_questions
from vqla_training.data.scenes import read_frame

TILE = (480, 360)
COLUMNS, ROWS = 4, 4


def describe(dataset: Dataset) -> str:
    splits = {name: frames for name in SPLITS if (frames := dataset.split(name))}
    counts = [Counter(key for frame in frames for key in _counted(frame)) for frames in splits.values()]
    rows = [
        [dataset.name, *splits],
        ["frames", *(str(len(frames)) for frames in splits.values())],
        ["  with no tool", *(str(sum(not frame.objects for frame in frames)) for frames in splits.values())],
    ]
    keys = sorted(set().union(*counts))
    for heading in dict.fromkeys(heading for heading, _ in keys):
        rows.append([heading, *[""] * len(splits)])
        rows += [[f"  {key[1]}", *(str(count[key] or "-") for count in counts)] for key in keys if key[0] == heading]
    notes = [
        f"{name}: {', '.join(videos)}"
        for name, frames in splits.items()
        if (videos := sorted({frame.video for frame in frames if frame.video}))
    ]
    if unknown := sum(not frame.video for frame in dataset.frames):
        notes.append(f"{unknown} frames name no video, so only copies of them can be found on both sides of the split.")
    if "train" in splits:
        notes.append(f"`train` labels {len(trainable_questions(dataset))} questions.")
    return "\n".join([aligned(rows), "", *notes])


def _counted(frame: LabelledFrame) -> list[tuple[str, str]]:
    answers = [(f"{topic.kind}s", answer) for known in frame.labels for topic, answer in known.items() if answer]
    return [*(("boxes", item.name) for item in frame.objects), *answers]


def check_images(dataset: Dataset) -> None:
    """Each is read as training would, so that no fault waits until then."""
    for _ in map_ahead(read_frame, dataset.frames, usable_cores()):
        pass
    firsts: dict[bytes, LabelledFrame] = {}
    for frame in dataset.frames:
        first = firsts.setdefault(hashlib.sha256(frame.image.read_bytes()).digest(), frame)
        if first.split != frame.split:
            raise VqlaError(f"{frame.image} ({frame.split}) is a copy of {first.image} ({first.split}); remove one")


def draw_samples(dataset: Dataset) -> Image.Image:
    """Frames from all over the set, with their labels."""
    frames = dataset.frames
    chosen = np.unique(np.linspace(0, len(frames) - 1, COLUMNS * ROWS).round().astype(int))
    colours = tool_colours(sorted({item.name for frame in frames for item in frame.objects}))
    sheet = Image.new("RGB", (min(COLUMNS, len(chosen)) * TILE[0], -(-len(chosen) // COLUMNS) * TILE[1]))
    for place, index in enumerate(chosen):
        sheet.paste(_tile(frames[index], colours), (place % COLUMNS * TILE[0], place // COLUMNS * TILE[1]))
    return sheet


def _tile(frame: LabelledFrame, colours: dict[str, Colour]) -> Image.Image:
    image = Image.fromarray(read_frame(frame).planes[0])
    scale = min(TILE[0] / image.width, TILE[1] / image.height)
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(14)

    def label(place: tuple[float, float], words: Sequence[str | None], colour: tuple[int, ...]) -> None:
        draw.text(place, ", ".join(filter(None, words)), colour, font, stroke_width=2, stroke_fill="black")

    for item in frame.objects:
        colour, box = colours[item.name], np.multiply(item.box, scale).tolist()
        draw.rectangle(box, outline=colour, width=2)
        label((max(0, box[0]) + 4, max(0, box[1]) + 2), [item.name, *item.answers.values()], colour)
    label((4, image.height - 20), [frame.split, frame.image.name, *frame.scene.values()], (255, 255, 255))
    return image
