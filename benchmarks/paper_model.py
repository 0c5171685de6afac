"""The benchmarks' baseline: GVLE-LViT as its authors run it. Its weights are random, which costs the same."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vqla.model import bundled
from vqla.model.metadata import QUADRANTS, Question
from vqla_export.export import drawn_inputs, write_model
from vqla_training.checkpoint import Checkpoint
from vqla_training.models import ARCHITECTURES
from vqla_training.models.tokens import tokenize

TOOLS = ("bipolar_forceps", "prograsp_forceps", "large_needle_driver", "ultrasound_probe", "suction", "stapler")
QUESTIONS = tuple(Question(f"Where is {tool} located?", "location", tool, answers=QUADRANTS) for tool in TOOLS)


class PaperModel:
    """Eager FP32 PyTorch, one question, nothing cached but the question's token ids."""

    def __init__(self, preset: str) -> None:
        torch.manual_seed(0)
        config, text = ARCHITECTURES["gvle-lvit"].presets[preset], tokenize([question.text for question in QUESTIONS])
        self._checkpoint = Checkpoint.untrained("gvle-lvit", config, QUESTIONS, text, pretrained=False)
        self.wrapper = self._checkpoint.training_wrapper().eval()

    @torch.no_grad()
    def __call__(self, frame: np.ndarray) -> tuple[int, list[float]]:
        wrapper, model = self.wrapper, self._checkpoint.model
        size = (model.input_spec.width, model.input_spec.height)
        model_input = torch.from_numpy(np.array(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR)))
        frames = wrapper.normalise(model_input[None].to(wrapper.tokens.device)).contiguous()
        prediction = model(frames, model.encode_questions(wrapper.tokens[:1]), wrapper.allowed[:1])
        return int(prediction.logits.argmax()), prediction.boxes.flatten().tolist()

    def export(self, folder: Path, precision: str) -> Path:
        path = folder / f"gvle-lvit.{precision}.onnx"
        calibration = drawn_inputs(self._checkpoint.description.input_spec, 4)
        write_model(self._checkpoint, path, precision, calibration)
        return path

    def save(self, folder: Path) -> Path:
        self._checkpoint.save(path := folder / f"gvle-lvit{bundled.CHECKPOINT}", half=True)
        return path
