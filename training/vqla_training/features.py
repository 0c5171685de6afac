"""Keeps a frozen backbone's features on disk, so that each picture goes through it once."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from vqla_training.models.answerer import Questioned


def weights_hash(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


class FeatureCache:
    """Files are named by the backbone's weights and the picture's own bytes, so nothing else can get them."""

    def __init__(self, folder: Path, questioned: Questioned) -> None:
        sight = questioned.model.frozen_sight()
        assert sight is not None
        identity = hashlib.sha256(repr((sight, questioned.model.picture, weights_hash(sight))).encode())
        self._folder, self._questioned = folder / identity.hexdigest()[:32], questioned
        self._folder.mkdir(parents=True, exist_ok=True)

    @classmethod
    def of(cls, folder: Path | None, questioned: Questioned) -> "FeatureCache | None":
        return cls(folder, questioned) if folder and questioned.model.frozen_sight() else None

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        path = self._folder / f"{hashlib.sha256(picture.tobytes()).hexdigest()}.npy"
        try:
            return np.load(path)
        except (FileNotFoundError, ValueError, EOFError):  # the last two: a run was killed while writing it
            with torch.no_grad():
                frames = self._questioned.normalise(torch.tensor(picture, device=self._questioned.tokens.device)[None])
                features = self._questioned.model.see(frames)[0].cpu().numpy()
            np.save(path, features)
            return features

    def stacked(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """All their features, in a scratch file, so that a set may be larger than memory."""
        with tempfile.TemporaryFile() as file:
            stack = np.memmap(file, np.float32, "w+", shape=(len(pictures), *self(pictures[0]).shape))
        for features, picture in zip(stack, pictures, strict=True):
            features[:] = self(picture)
        return np.asarray(stack)
