"""The models that come with the install."""

from pathlib import Path

from vqla._util.files import check_input
from vqla.errors import VqlaError

FOLDER = Path(__file__).parents[1] / "models"
SURGICAL_MODELS = ("robotic", "laparoscopic")
DEMO_MODEL = "drawings"

INT8 = ".int8.onnx"
FP16 = ".fp16.onnx"
CHECKPOINT = ".safetensors"


def resolve(model: str | Path, suffix: str) -> Path:
    """The file that a bundled model's name stands for. A path is taken as given."""
    if model in (*SURGICAL_MODELS, DEMO_MODEL):
        return FOLDER / f"{model}{suffix}"
    path = Path(model)
    if not path.exists():
        raise VqlaError(f"{model}: no such model; use {', '.join(SURGICAL_MODELS)} or the path of a file")
    check_input(path)
    return path
