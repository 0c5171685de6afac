"""Builds TensorRT engines ("plans") with TensorRT 10.12 or later, 11, or TensorRT-RTX."""

import importlib
from functools import cache
from importlib.util import find_spec
from typing import Any

from vqla._util.text import first_line
from vqla.backends.cuda.device import why_no_gpu
from vqla.errors import VqlaError
from vqla.model.model_file import ModelFile

PACKAGES = ("tensorrt", "tensorrt_rtx")
OLDEST_TENSORRT = (10, 12)
USUAL_QUESTIONS = 6


@cache
def tensorrt() -> Any:
    """TensorRT's module. Without a GPU only TensorRT-RTX can build, and TensorRT may crash the process."""
    installed = [name for name in PACKAGES if find_spec(name)]
    if not installed:
        raise VqlaError("TensorRT is not installed; it comes with the tensorrt extra")
    usable = [name for name in installed if name == "tensorrt_rtx" or not why_no_gpu()]
    if not usable:
        raise VqlaError(f"TensorRT needs a GPU to build, and {why_no_gpu()}")
    try:
        module = importlib.import_module(usable[0])
    except (ImportError, OSError) as error:
        raise VqlaError(f"{usable[0]} does not load ({first_line(error)}); install it again") from None
    if usable[0] == "tensorrt" and tuple(map(int, module.__version__.split(".")[:2])) < OLDEST_TENSORRT:
        raise VqlaError(f"TensorRT {module.__version__} is too old; install 10.12 or later")
    return module


def version() -> str:
    return f"{tensorrt().__name__} {tensorrt().__version__}"


def is_rtx() -> bool:
    return bool(tensorrt().__name__ == "tensorrt_rtx")


def rtx_targets() -> list[str]:
    """This machine's GPU or, with none, all that TensorRT-RTX can build our FP32 matrix products for."""
    members = tensorrt().ComputeCapability.__members__
    known = sorted((f"sm_{name[2:]}" for name in members if name.startswith("SM") and name != "SM75"), key=len)
    if why_no_gpu():
        return known
    from vqla.backends.cuda.driver import architecture  # needs cuda-bindings

    if architecture() not in known:
        raise VqlaError(f"TensorRT-RTX builds for {', '.join(known)}, not {architecture()}; install the tensorrt extra")
    return [architecture()]


def loads_on() -> str:
    """Which GPUs can load an engine that is built here."""
    if is_rtx():
        return f"GPUs of {', '.join(rtx_targets())}, and so on no H100 (sm_90) or Turing (sm_75)"
    from vqla.backends.cuda.driver import architecture, device_name

    return f"the {device_name()} ({architecture()})"


@cache
def logger() -> Any:
    """TensorRT keeps one logger for the process. This one keeps the last error, for our own messages."""
    trt = tensorrt()

    class LastError(trt.ILogger):  # type: ignore[name-defined]
        last_error = "no reason given"

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                self.last_error = message

    return LastError()


def build_plan(model: ModelFile) -> bytes:
    """One engine for any number of the model's questions, in the precisions that the graph states."""
    trt = tensorrt()
    builder = trt.Builder(logger())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger())
    source = model.source()
    if not (parser.parse(source) if isinstance(source, bytes) else parser.parse_from_file(str(source))):
        reason = parser.get_error(0) if parser.num_errors else logger().last_error
        raise VqlaError(f"{model.path}: {version()} rejects it ({reason}); export it with --fp16")

    questions = len(model.description.questions)
    profile = builder.create_optimization_profile()
    profile.set_shape("questions", (1,), (min(USUAL_QUESTIONS, questions),), (questions,))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.clear_flag(trt.BuilderFlag.TF32)  # what the graph keeps in FP32 needs more than TF32's 10 bits
    if is_rtx():
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or else it may allocate within a capture
        config.num_compute_capabilities = len(targets := rtx_targets())
        for place, target in enumerate(targets):
            config.set_compute_capability(getattr(trt.ComputeCapability, target.upper().replace("_", "")), place)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise VqlaError(f"{model.path}: {version()} cannot build it ({logger().last_error}); try another back end")
    return bytes(plan)
