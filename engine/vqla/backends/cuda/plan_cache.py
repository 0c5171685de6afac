"""Keeps built TensorRT engines."""

import logging

from vqla.backends.compile_cache import SealedFile
from vqla.backends.cuda import plans
from vqla.model.model_file import ModelFile

BUILD_SETTINGS = 2  # a number that changes with those of `build_plan`

logger = logging.getLogger("vqla")


class CachedPlan(SealedFile):
    """The engine for one model file, TensorRT version and GPU."""

    def __init__(self, model: ModelFile, gpu: str) -> None:
        super().__init__(model, ".plan", plans.version(), gpu, BUILD_SETTINGS)
        self._model = model

    def get(self) -> bytes:
        return self.read() or self.rebuild()

    def rebuild(self) -> bytes:
        logger.info("Building a TensorRT engine for %s. It is kept, but may take minutes.", self._model.path.name)
        plan = plans.build_plan(self._model)
        try:
            self.write(plan)
        except OSError as error:
            logger.warning("The TensorRT engine is not kept (%s); set VQLA_CACHE to a folder for it.", error)
        return plan
