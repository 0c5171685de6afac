"""Checkpoint to model file. The file appears only once it has been shown to agree with the checkpoint."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from vqla import Engine, VqlaError
from vqla._util.files import atomic_path
from vqla.backends import CPU_BACKENDS
from vqla.imaging.drawings import Clip
from vqla.imaging.frames import frame_from_array
from vqla.imaging.preprocessing import InputSpec, preprocess
from vqla.model.model_file import weights_file
from vqla_export import graph
from vqla_export.agreement import LIMITS, Agreement, compare
from vqla_export.fp16 import to_fp16, with_gpu_rounding
from vqla_export.int8 import quantize
from vqla_training.checkpoint import Checkpoint
from vqla_training.data.augment import Augmentation, Augmenter
from vqla_training.data.labels import Dataset
from vqla_training.data.scenes import load_scenes
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper

CALIBRATION_FRAMES = 192
COMPARED_FRAMES = 64
LARGE_MODEL = 50e6  # parameters; such a model is run on fewer frames, which would take it half an hour
ADVICE = {
    "fp32": "",
    "fp16": "; export without --fp16",
    "int8": "; calibrate on the model's own data, or export without --int8",
}


def export(checkpoint: Checkpoint, path: Path, precision: str, dataset: Dataset | None = None) -> dict[str, Agreement]:
    """Write `path`, and say how well it agrees on each back end."""
    if reason := checkpoint.model.why_not_exportable:
        raise VqlaError(f"{path}: not written, since {reason}; train one on the grid's features")
    spec = checkpoint.description.input_spec
    is_large = sum(weight.numel() for weight in checkpoint.model.parameters()) > LARGE_MODEL
    comparing = COMPARED_FRAMES // (16 if is_large else 1)
    if dataset is None:
        calibration = compared = drawn_inputs(spec, comparing // 2)
    else:
        frames = dataset.required_split("train")
        rng = np.random.default_rng(0)
        calibrating = CALIBRATION_FRAMES // (4 if is_large else 1) if precision == "int8" else 0
        chosen = rng.permutation(len(frames))[: calibrating + comparing]
        scenes = load_scenes([frames[index] for index in chosen], spec)
        compared = [scene.image for scene in scenes[-comparing:]]
        # Ranges that fit only the training videos would clip on other operations.
        augment = Augmenter(Augmentation(overlay=0.1))
        calibration = [augment(scene, rng).image for scene in scenes[:calibrating]]

    expected = list(run_inference(InferenceWrapper(checkpoint.training_wrapper()), compared))
    with atomic_path(path) as scratch:
        write_model(checkpoint, scratch, precision, calibration)
        agreements = {}
        for name, engine in _checking_engines(scratch, precision):
            try:
                actual = list(map(engine.session().infer, compared))
            except VqlaError as error:
                raise VqlaError(f"{path}: not written, since it fails on {name} ({error}){ADVICE[precision]}") from None
            agreements[name] = compare(expected, actual, checkpoint.description)
            if not agreements[name].meets(LIMITS[precision]):
                raise VqlaError(
                    f"{path}: not written, since on {name} it disagrees with the checkpoint ({agreements[name]})"
                    + ADVICE[precision]
                )
        beside = weights_file(path.resolve())
        if is_split := weights_file(scratch).exists():
            weights_file(scratch).chmod(scratch.stat().st_mode)  # onnx makes it unreadable to other users
            beside.with_suffix("").unlink(missing_ok=True)  # an older graph must never meet the new weights
            weights_file(scratch).replace(beside)
    if not is_split:
        beside.unlink(missing_ok=True)  # the replaced file's
    return agreements


def _checking_engines(path: Path, precision: str) -> Iterator[tuple[str, Engine]]:
    if precision == "fp16":
        yield "a CPU that rounds as GPUs do", gpu_like_engine(path)
    else:
        yield from ((name, Engine(path, backend=name)) for name in CPU_BACKENDS)


def gpu_like_engine(path: Path) -> Engine:
    """An engine that does an FP16 file's real arithmetic on the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        graph.write(with_gpu_rounding(onnx.load(path, format="protobuf")), copy := Path(folder, path.name))
        return Engine(copy, backend="onnxruntime")


def write_model(checkpoint: Checkpoint, path: Path, precision: str, calibration: Sequence[np.ndarray]) -> None:
    model, description = checkpoint.model, checkpoint.description
    inference = InferenceWrapper(checkpoint.training_wrapper(), for_cpus=precision == "int8")
    with model.folded():
        traced = graph.trace(inference, description)
    if precision == "int8":
        traced = quantize(traced, model.heavy_modules, calibration, len(description.questions))
    elif precision == "fp16":
        traced = to_fp16(traced, model.heavy_modules)
    graph.save(traced, description, precision, path)


def drawn_inputs(spec: InputSpec, count: int) -> list[np.ndarray]:
    clip = Clip()
    return [preprocess(frame_from_array(clip.draw(37 * number)[0], "rgb"), spec)[0] for number in range(count)]
