"""Keeps a frozen backbone's features on disk, so that each image goes through it once."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from vqla_training.models.wrappers import TrainingWrapper


def weights_hash(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


class FeatureCache:
    """Files are named by the backbone's weights and the image's own bytes, so nothing else can get them."""

    def __init__(self, folder: Path, wrapper: TrainingWrapper) -> None:
        image_encoder = wrapper.model.frozen_image_encoder()
        assert image_encoder is not None
        identity = hashlib.sha256(repr((image_encoder, wrapper.model.input_spec, weights_hash(image_encoder))).encode())
        self._folder, self._wrapper = folder / identity.hexdigest()[:32], wrapper
        self._folder.mkdir(parents=True, exist_ok=True)

    @classmethod
    def of(cls, folder: Path | None, wrapper: TrainingWrapper) -> "FeatureCache | None":
        return cls(folder, wrapper) if folder and wrapper.model.frozen_image_encoder() else None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        path = self._folder / f"{hashlib.sha256(image.tobytes()).hexdigest()}.npy"
        try:
            return np.load(path)
        except (FileNotFoundError, ValueError, EOFError):  # the last two: a run was killed while writing it
            with torch.no_grad():
                frames = self._wrapper.normalise(torch.tensor(image, device=self._wrapper.tokens.device)[None])
                features = self._wrapper.model.encode_image(frames)[0].cpu().numpy()
            np.save(path, features)
            return features

    def stacked(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """All their features, in a scratch file, so that a set may be larger than memory."""
        with tempfile.TemporaryFile() as file:
            stack = np.memmap(file, np.float32, "w+", shape=(len(images), *self(images[0]).shape))
        for features, image in zip(stack, images, strict=True):
            features[:] = self(image)
        return np.asarray(stack)
