"""The benchmarks' baseline: GVLE-LViT as its authors run it. Its weights are random, which costs the same."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vqla.description import Question
from vqla_export.export import drawn_pictures, write_model
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.labels import QUADRANTS
from vqla_training.models import ARCHITECTURES
from vqla_training.models.answerer import Answerer
from vqla_training.tokens import tokenize

QUESTION = Question("Where is bipolar_forceps located?", "location", "bipolar forceps", answers=QUADRANTS)


class PaperModel:
    """Eager FP32 PyTorch, one question, nothing cached but the question's token ids."""

    def __init__(self, preset: str) -> None:
        torch.manual_seed(0)
        config = ARCHITECTURES["gvle-lvit"].presets[preset]
        self._checkpoint = Checkpoint.untrained("gvle-lvit", config, (QUESTION,), tokenize([QUESTION.text]), False)
        self._questioned = self._checkpoint.questioned().eval()

    @torch.no_grad()
    def __call__(self, frame: np.ndarray) -> tuple[int, list[float]]:
        questioned, model = self._questioned, self._checkpoint.model
        picture = Image.fromarray(frame).resize((model.picture.width, model.picture.height), Image.Resampling.BILINEAR)
        frames = questioned.normalise(torch.from_numpy(np.array(picture))[None]).contiguous()
        prediction = model(frames, model.encode_questions(questioned.tokens), questioned.allowed)
        return int(prediction.logits.argmax()), prediction.boxes.flatten().tolist()

    def export(self, folder: Path, precision: str) -> Path:
        path = folder / f"gvle-lvit.{precision}.onnx"
        calibration = drawn_pictures(self._checkpoint.description.picture, 4)
        write_model(self._checkpoint.description, Answerer(self._questioned), path, precision, calibration)
        return path
