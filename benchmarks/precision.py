"""How far a bundled model's FP16 and INT8 files are from its FP32 checkpoint, on a data set's frames."""

from pathlib import Path

import numpy as np

from vqla import Engine
from vqla.backends import CPU_BACKENDS
from vqla.cli.running import ArgumentParser, run_command
from vqla.model import bundled
from vqla_export.agreement import compare
from vqla_export.export import gpu_like_engine
from vqla_training.checkpoint import Checkpoint
from vqla_training.data import read_dataset
from vqla_training.data.scenes import load_scenes
from vqla_training.evaluation.scoring import run_inference
from vqla_training.models.wrappers import InferenceWrapper


def measure(model: str, data: Path, split: str) -> None:
    checkpoint = Checkpoint.load(model)
    description = checkpoint.description
    images = [scene.image for scene in load_scenes(read_dataset(data).required_split(split), description.input_spec)]
    black = np.zeros_like(images[0])
    extremes = [black, black + 255, np.random.default_rng(0).integers(0, 256, black.shape, np.uint8)]
    outputs = {"FP32": list(run_inference(InferenceWrapper(checkpoint.training_wrapper()), images))}
    engines = {"FP16, rounding as GPUs do": gpu_like_engine(bundled.resolve(model, bundled.FP16))}
    engines |= {f"INT8, {name}": Engine(model, backend=name) for name in CPU_BACKENDS}
    for name, engine in engines.items():
        session = engine.session()
        for image in extremes:
            session.infer(image)  # a NaN is an error
        outputs[name] = list(map(session.infer, images))
        print(f"{name} against FP32: {compare(outputs['FP32'], outputs[name], description)}")
    first, second = (outputs[f"INT8, {name}"] for name in CPU_BACKENDS)
    print(f"INT8, {' against '.join(CPU_BACKENDS)}: {compare(first, second, description)}")
    print("No NaN on black, white or noise.")


if __name__ == "__main__":
    parser = ArgumentParser(prog="precision.py", description=__doc__)
    parser.add_argument("model", choices=(*bundled.SURGICAL_MODELS, bundled.DEMO_MODEL))
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    run_command(parser.prog, lambda: measure(**vars(parser.parse_args())))
