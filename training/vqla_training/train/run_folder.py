"""The folder of a training run: its checkpoint, its log, and the state that it resumes from."""

import hashlib
import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from vqla._util.files import atomic_path
from vqla.errors import VqlaError
from vqla_training.checkpoint import FORMAT_VERSION
from vqla_training.data.labels import Dataset, LabelledFrame
from vqla_training.models.tokens import TokenizedQuestions
from vqla_training.train.settings import Settings

Start = Literal["new", "resume", "overwrite"]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def held_out(self) -> Path:
        """The last weights that had not seen `val`, in a run that goes on to train on it."""
        return self.path / "held-out.safetensors"

    def of_surgery(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def of_specialist(self, surgery: str) -> "RunFolder":
        return RunFolder(self.path / surgery)

    @property
    def log(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def state(self) -> Path:
        return self.path / "resume.pt"

    @property
    def features(self) -> Path:
        return self.path / "features"

    def check(self, start: Start) -> None:
        if start == "new" and any(path.exists() for path in (self.checkpoint, self.log, self.state)):
            raise VqlaError(f"{self.path}: holds a run; add --resume to go on with it or --overwrite to replace it")
        if start == "resume" and self.checkpoint.exists() and not self.state.exists():
            raise VqlaError(f"{self.state}: is missing, so the run cannot go on; use --overwrite to start again")
        self.path.mkdir(parents=True, exist_ok=True)

    def clear(self) -> None:
        for path in (self.checkpoint, self.held_out, self.log, self.state):
            path.unlink(missing_ok=True)

    def load_state(self, identity: dict[str, Any]) -> dict[str, Any] | None:
        """The state after the last finished epoch, if there is one and it belongs to this very run."""
        if not self.state.exists():
            return None
        try:
            state = torch.load(self.state, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise VqlaError(f"{self.state}: is damaged; use --overwrite to start again") from None
        if changed := [name for name, value in identity.items() if state["identity"].get(name) != value]:
            raise VqlaError(
                f"{self.path}: cannot resume with changed {', '.join(changed)}; restore them, or use --overwrite"
            )
        return state

    def save_state(self, state: dict[str, Any]) -> None:
        with atomic_path(self.state) as scratch:
            torch.save(state, scratch)

    def save_log(self, history: list[dict[str, Any]]) -> None:
        with atomic_path(self.log) as scratch:
            scratch.write_text("".join(json.dumps(entry) + "\n" for entry in history))


def frames_hash(frames: list[LabelledFrame]) -> str:
    """Paths are left out, so that the data may move."""
    data = hashlib.sha256()
    for frame in frames:
        data.update(repr((frame.split, frame.video, frame.objects, frame.scene)).encode())
        for path in filter(None, (frame.image, frame.mask)):
            data.update(path.read_bytes())
    return data.hexdigest()


def run_identity(settings: Settings, dataset: Dataset, text: TokenizedQuestions, processes: int) -> dict[str, Any]:
    """All that decides what a run learns."""
    return settings.model_dump() | {
        "data": frames_hash(dataset.split("train") + dataset.split("val")),
        "checkpoint version": FORMAT_VERSION,
        "tokenizer": text.tokens,
        "number of processes": processes,
    }
