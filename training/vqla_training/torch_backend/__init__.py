"""Registers `torch-cuda` with the engine. Every engine start imports this, so it must not import PyTorch."""

from pathlib import Path

from vqla.backends import Backend
from vqla.model import bundled
from vqla.model.model_file import ModelFile


def _read(path: Path) -> ModelFile:
    from vqla_training.checkpoint import read_description

    return ModelFile(path, read_description(path), "fp16", weights_sha256=None)


TORCH_CUDA = Backend("torch-cuda", 20, "vqla_training.torch_backend.cuda", True, bundled.CHECKPOINT, ("fp16",), _read)
