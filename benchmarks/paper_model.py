"""The benchmarks' baseline: GVLE-LViT as its authors run it. Its weights are random, which costs the same."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vqla import bundled
from vqla.description import Question
from vqla_export.export import drawn_pictures, write_model
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.labels import QUADRANTS
from vqla_training.models import ARCHITECTURES
from vqla_training.tokens import tokenize

TOOLS = ("bipolar_forceps", "prograsp_forceps", "large_needle_driver", "ultrasound_probe", "suction", "stapler")
QUESTIONS = tuple(Question(f"Where is {tool} located?", "location", tool, answers=QUADRANTS) for tool in TOOLS)


class PaperModel:
    """Eager FP32 PyTorch, one question, nothing cached but the question's token ids."""

    def __init__(self, preset: str) -> None:
        torch.manual_seed(0)
        config, text = ARCHITECTURES["gvle-lvit"].presets[preset], tokenize([question.text for question in QUESTIONS])
        self._checkpoint = Checkpoint.untrained("gvle-lvit", config, QUESTIONS, text, pretrained=False)
        self.questioned = self._checkpoint.questioned().eval()

    @torch.no_grad()
    def __call__(self, frame: np.ndarray) -> tuple[int, list[float]]:
        questioned, model = self.questioned, self._checkpoint.model
        size = (model.picture.width, model.picture.height)
        picture = torch.from_numpy(np.array(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR)))
        frames = questioned.normalise(picture[None].to(questioned.tokens.device)).contiguous()
        prediction = model(frames, model.encode_questions(questioned.tokens[:1]), questioned.allowed[:1])
        return int(prediction.logits.argmax()), prediction.boxes.flatten().tolist()

    def export(self, folder: Path, precision: str) -> Path:
        path = folder / f"gvle-lvit.{precision}.onnx"
        calibration = drawn_pictures(self._checkpoint.description.picture, 4)
        write_model(self._checkpoint, path, precision, calibration)
        return path

    def save(self, folder: Path) -> Path:
        self._checkpoint.save(path := folder / f"gvle-lvit{bundled.CHECKPOINT}", half=True)
        return path
