"""TensorRT, or TensorRT-RTX, on the GPU."""

from functools import partial
from typing import Any

import numpy as np

from vqla.backends.cuda import driver, plans
from vqla.backends.cuda.layout import Slot
from vqla.backends.cuda.plan_cache import CachedPlan
from vqla.backends.cuda.runner import GpuRunner, Network
from vqla.errors import VqlaError
from vqla.model.model_file import ModelFile


def cached_plan(model: ModelFile) -> CachedPlan:
    return CachedPlan(model, f"{driver.device_name()} {driver.architecture()}")


class TensorRt:
    def __init__(self, model: ModelFile, threads: int | None) -> None:
        self._description = model.description
        if plans.is_rtx():
            plans.rtx_targets()  # refuses a GPU that it cannot run on
        with driver.current_context("exclusive"):
            cache, runtime = cached_plan(model), plans.tensorrt().Runtime(plans.logger())
            plan = cache.read()
            engine = runtime.deserialize_cuda_engine(plan) if plan else None
            if engine is None:
                engine = runtime.deserialize_cuda_engine(cache.rebuild())
        self._engine = _checked(engine, "load its engine")
        self._runtime = runtime

    def runner(self, rows: np.ndarray) -> GpuRunner:
        return GpuRunner(self._description, rows, partial(_Context, self))


class _Context(Network):
    """Each captured graph needs an execution context of its own."""

    def __init__(self, owner: TensorRt, slots: dict[str, Slot], address: int, stream: int) -> None:
        self._options = [owner._engine.create_runtime_config()] if plans.is_rtx() else []
        for options in self._options:  # or else the graph would keep the slow kernels that it starts with
            options.dynamic_shapes_kernel_specialization_strategy = (
                plans.tensorrt().DynamicShapesKernelSpecializationStrategy.EAGER
            )
        self._context = context = _checked(owner._engine.create_execution_context(*self._options), "make a context")
        self._owner, self._stream = owner, stream
        _checked(context.set_input_shape("questions", slots["questions"].shape), "take the questions")
        for name, slot in slots.items():
            _checked(context.set_tensor_address(name, address + slot.offset), f"bind {name}")

    def enqueue(self) -> None:
        _checked(self._context.execute_async_v3(self._stream), "run")


def _checked(result: Any, action: str) -> Any:
    """TensorRT reports a failure as None or False."""
    if result is None or result is False:
        raise VqlaError(f"{plans.version()} could not {action} ({plans.logger().last_error})")
    return result


load = TensorRt
