"""Keeps built TensorRT engines. Running a wrong one can crash, so a file is used only if it proves itself."""

import hashlib
import logging
import os
from pathlib import Path

from platformdirs import user_cache_path

from vqla.files import atomic_path
from vqla.gpu import plans
from vqla.model_file import ModelFile

logger = logging.getLogger("vqla")


class CachedPlan:
    """The engine for one model file, TensorRT version and GPU. Its file is a seal, then the engine."""

    def __init__(self, model: ModelFile, gpu: str) -> None:
        self._model = model
        with model.path.open("rb") as file:
            model_hash = hashlib.file_digest(file, "sha256").hexdigest()
        self._key = hashlib.sha256(f"{model_hash}\n{plans.version()}\n{gpu}".encode()).hexdigest()
        self.path = Path(os.environ.get("VQLA_CACHE") or user_cache_path("vqla"), f"{self._key}.plan")

    def get(self) -> bytes:
        return self.read() or self.rebuild()

    def read(self) -> bytes | None:
        try:
            seal, _, plan = self.path.read_bytes().partition(b"\n")
        except OSError:
            return None
        return plan if seal == self._seal(plan) else None

    def rebuild(self) -> bytes:
        """Processes that start at once each build; the file is replaced whole, so either one's will do."""
        logger.info("Building a TensorRT engine for %s. It is kept, but may take minutes.", self._model.path.name)
        plan = plans.build_plan(self._model)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(self.path) as scratch:
                scratch.write_bytes(self._seal(plan) + b"\n" + plan)
        except OSError as error:
            logger.warning("The TensorRT engine is not kept (%s); set VQLA_CACHE to a folder for it.", error)
        return plan

    def _seal(self, plan: bytes) -> bytes:
        return f"{self._key} {hashlib.sha256(plan).hexdigest()}".encode()
