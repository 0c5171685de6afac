"""Picks the frames of recordings that are most worth correcting, and writes them with the model's boxes as COCO."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from vqla import Answered, Engine, Session, VideoSession, VqlaError
from vqla.apps.summarize.identity import fingerprint
from vqla.imaging.boxes import Rectangle
from vqla.imaging.frames import HostFrame
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.model.instruments import SCORE
from vqla.model.metadata import UNKNOWN_TOOL
from vqla.model.query_answers import Listing
from vqla.tracking.video_session import one_eye
from vqla.video.recorded.files import open_recording
from vqla.video.screening import Screening

MOST_CANDIDATES = 10_000  # of all recordings together
EVERY_S = 0.5
THUMBNAIL = InputSpec(6, 8, "linear")
LEAST_DOUBT = 0.25  # so that a view unlike all others is chosen, however sure the model is of it
SUBSET = "default"  # CVAT's name for frames that are in no split


class Candidate(NamedTuple):
    appearance: np.ndarray
    doubt: float


def candidate(session: Session, frame: HostFrame, roi: Rectangle, listing: Listing) -> Candidate:
    """Doubt is the expected number of wrong boxes and names."""
    assert session.reader.instruments
    scores, names = listing.rows[:, SCORE], session.reader.instruments.class_probabilities(listing.rows)
    doubt = np.minimum(scores, 1 - scores).sum() + scores @ (1 - names.max(axis=1))
    small, _ = preprocess(frame, InputSpec(8 * THUMBNAIL.height, 8 * THUMBNAIL.width, "linear"), roi)
    colours = cv2.resize(small, (THUMBNAIL.width, THUMBNAIL.height), interpolation=cv2.INTER_AREA).ravel() / 255
    return Candidate(np.append(colours, scores @ names), float(doubt))


def ranked(candidates: Sequence[Candidate]) -> Iterator[int]:
    """Farthest-point sampling, weighted by doubt."""
    points = np.array([it.appearance for it in candidates], np.float32)
    weights, distances = np.array([it.doubt + LEAST_DOUBT for it in candidates]), np.full(len(points), 1e6)
    while len(points) and distances.max() > 0:
        yield (best := int((distances * weights).argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[best], axis=1))


def suggest(recordings: Sequence[Path], engine: Engine, count: int, folder: Path) -> int:
    """Returns how many frames it wrote. Their names hold no recording's, which may be a patient's."""
    if not (detector := engine.model.description.detector):
        raise VqlaError(f"{engine.model.path}: lists no instruments, so it has no boxes to correct; use another model")
    session, names = engine.session(), [*detector.tools, UNKNOWN_TOOL]
    places, candidates = _candidates(recordings, session)
    (images := folder / "images" / SUBSET).mkdir(parents=True)
    coco: dict[str, Any] = {
        "info": {"description": "Boxes that a vqla model suggests. They are model-labelled until they are corrected."},
        "licenses": [],
        "categories": [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(names, 1)],
        "images": [],
        "annotations": [],
    }
    screening = Screening(engine.model.description, keep_not_surgery=False)
    for path, time_s, roi in map(places.__getitem__, ranked(candidates)):
        with open_recording(path) as reader:
            frame = one_eye(reader.frame_at(time_s).frame, reader.stated_stereo())
        outputs, _ = session.run(frame, roi)
        answered = Answered(0, time_s, result := session.result(outputs, roi), roi, 0, overlay=outputs.overlay)
        (screened,) = [*screening.push(answered, frame), *screening.flush()]
        if screened.hidden is None:
            continue
        width, height = roi.right - roi.left, roi.bottom - roi.top
        rgb, _ = preprocess(frame, InputSpec(height, width, "linear"), roi)
        rgb = rgb.copy()
        for corners in screened.hidden:
            cv2.fillConvexPoly(rgb, (corners * (width, height)).round().astype(np.int32), (0, 0, 0))
        name = f"op{fingerprint(path, path.stat().st_size)[:8]}_{round(1000 * (time_s - reader.start_s)):09}.jpg"
        Image.fromarray(rgb).save(images / name, quality=95)
        coco["images"].append({"id": len(coco["images"]) + 1, "file_name": name, "width": width, "height": height})
        for tool in result.tools or ():
            left, top, right, bottom = tool.box_xyxy
            box = [round(it, 1) for it in (left - roi.left, top - roi.top, right - left, bottom - top)]
            ids = {
                "id": len(coco["annotations"]) + 1,
                "image_id": len(coco["images"]),
                "category_id": names.index(tool.name) + 1,
            }
            coco["annotations"].append(ids | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0, "segmentation": []})
        if len(coco["images"]) == count:
            break
    if not coco["images"]:
        raise VqlaError("no frame shows the surgery that this model knows; check the recordings and --model")
    (folder / "annotations").mkdir()
    (folder / "annotations" / f"instances_{SUBSET}.json").write_text(json.dumps(coco, indent=1))
    return len(coco["images"])


def _candidates(
    recordings: Sequence[Path], session: Session
) -> tuple[list[tuple[Path, float, Rectangle]], list[Candidate]]:
    places, candidates = [], []
    for path in tqdm(recordings, unit="recording", leave=False, disable=None):
        with open_recording(path) as reader:
            video = VideoSession(session, smooth=False, stereo=reader.stated_stereo())
            every_s = max(EVERY_S, (reader.duration_s or 0) * len(recordings) / MOST_CANDIDATES)
            for frame, time_s in reader.frames(every_s=every_s):
                if video.answer(frame, time_s).status == "ok" and video.listing:
                    places.append((path, time_s, video.roi))
                    candidates.append(candidate(session, one_eye(frame, video.stereo), video.roi, video.listing))
    return places, candidates
