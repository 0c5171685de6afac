"""The `vqla-export` command."""

import argparse
from pathlib import Path

from vqla._util.files import atomic_path, check_output
from vqla.backends.cuda import plans
from vqla.backends.cuda.device import why_no_gpu
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError
from vqla.model import bundled
from vqla.model.model_file import ModelFile, weights_file

AUTHORS_SUFFIXES = (".pth", ".pt", ".tar")


def main(argv: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="vqla-export", description="Turn a checkpoint into a model file for the engine.")
    parser.add_argument(
        "checkpoint",
        nargs="?",
        help="robotic, laparoscopic, a file that vqla-train wrote, or the authors' Best.pth (default: both names)",
    )
    precision = parser.add_mutually_exclusive_group()
    for name, purpose in [("fp16", "for GPUs, with a TensorRT engine if it can"), ("int8", "for CPUs; needs --data")]:
        precision.add_argument(f"--{name}", dest="precision", action="store_const", const=name, help=purpose)
    parser.set_defaults(precision="fp32")
    parser.add_argument("--data", type=Path, help="the data set whose training frames calibrate and check the file")
    parser.add_argument(
        "--tokenizer", type=Path, metavar="DIR", help="for a .pth: the folder of the authors' vocab.txt"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: CHECKPOINT.PRECISION.onnx")
    parser.add_argument("--overwrite", action="store_true", help="replace existing files")
    args = parser.parse_args(argv)
    if args.precision == "int8" and not args.data:
        parser.error("--int8 needs --data, whose training frames calibrate it")
    if not args.checkpoint and (args.output or args.data):
        parser.error("--output and --data are for one model, so name a checkpoint")
    if args.tokenizer and Path(args.checkpoint or "").suffix.lower() not in AUTHORS_SUFFIXES:
        parser.error("--tokenizer is only for the authors' .pth files; other checkpoints hold their own")
    run_command(parser.prog, lambda: _export(args))


def _export(args: argparse.Namespace) -> None:
    jobs = []
    for name in [args.checkpoint] if args.checkpoint else bundled.SURGICAL_MODELS:
        source = bundled.resolve(name, bundled.CHECKPOINT)
        output = args.output or Path(name).with_suffix(f".{args.precision}.onnx")
        check_output(output, [source], args.overwrite)
        check_output(weights_file(output), [source], args.overwrite)
        if args.precision == "fp16":
            check_output(output.with_suffix(".engine"), [source, output], args.overwrite)
        jobs.append((source, output))

    # Imported here so that --help and refusals are quick, and a missing extra is a one-line error.
    from vqla_export.export import export
    from vqla_training.authors import load_authors_checkpoint
    from vqla_training.checkpoint import Checkpoint
    from vqla_training.data import read_dataset

    for source, output in jobs:
        dataset, is_authors = args.data and read_dataset(args.data), source.suffix.lower() in AUTHORS_SUFFIXES
        checkpoint = load_authors_checkpoint(source, args.tokenizer) if is_authors else Checkpoint.load(source)
        agreements = export(checkpoint, output, args.precision, dataset)
        print(f"Wrote {output} ({args.precision.upper()} ONNX, {output.stat().st_size / 1e6:.1f} MB).")
        if (beside := weights_file(output)).exists():
            print(f"  Its weights are in {beside} ({beside.stat().st_size / 1e9:.1f} GB). Keep the two together.")
        for backend, agreement in agreements.items():
            print(f"  Against the checkpoint, on {backend}: {agreement}")
        if args.precision == "fp16":
            print(write_engine(ModelFile.read(output), output.with_suffix(".engine")))


def write_engine(model: ModelFile, path: Path) -> str:
    """Write the TensorRT engine if that can be done here, and say which happened."""
    path.unlink(missing_ok=True)  # one that was built from the replaced file must not stay beside the new one
    try:
        version, gpus = plans.version(), plans.loads_on()
    except VqlaError as error:
        return (
            f"Wrote no TensorRT engine: {error}. To get one, run this again on a GPU machine after "
            "`pip install '.[train,tensorrt]'`, or give vqla the ONNX file there: it builds its own on first use."
        )
    if why_no_gpu():
        plan = plans.build_plan(model)
    else:
        from vqla.backends.cuda.tensorrt import cached_plan

        plan = cached_plan(model).get()  # so that the engine's first use is quick too
    with atomic_path(path) as scratch:
        scratch.write_bytes(plan)
    return (
        f"Wrote {path} (an engine for {version}, {len(plan) / 1e6:.1f} MB). It loads only on {gpus}. "
        "Give vqla the ONNX file, not this one."
    )
