"""Runs every GPU test and the GPU benchmark, and writes both as JSON. vqla itself need not be installed."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LIMIT_S = 460
NEEDED = (
    "cuda.bindings",
    "cuda.core",
    "cv2",
    "lxml",
    "onnx",
    "onnxruntime",
    "onnxscript",
    "PIL",
    "platformdirs",
    "pydantic",
    "pytest",
    "xdist",
    "rapidfuzz",
    "safetensors",
    "timm",
    "torch",
    "tqdm",
    "yaml",
    "accelerate",
)
BACKENDS = ("torch-cuda", "onnxruntime-cuda", "tensorrt")  # the quickest to start first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu.json"))
    parser.add_argument("--overwrite", action="store_true")
    parser.add_argument("--seconds", type=float, default=LIMIT_S, help="after which it keeps what it has, and stops")
    args = parser.parse_args()
    if args.output.exists() and not args.overwrite:
        sys.exit(f"gpu.py: {args.output}: already exists; add --overwrite to replace it")

    if missing := [name for name in NEEDED if not is_installed(name)]:
        sys.exit(
            f"gpu.py: cannot import {', '.join(missing)}; install the packages of vqla's train extra, and pytest-xdist"
        )

    deadline, failed = time.monotonic() + args.seconds, False
    report: dict[str, Any] = {"benchmark": {}, "tests": {}}
    with tempfile.TemporaryDirectory() as name:
        environment = checkout_environment(Path(name))

        def run(*arguments: str) -> tuple[str, str | None]:
            """What it printed, also if time ran out, and why it failed."""
            limit_s = max(0.1, deadline - time.monotonic())
            try:
                done = subprocess.run(
                    [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, timeout=limit_s
                )
            except subprocess.TimeoutExpired as stopped:
                return (stopped.stdout or b"").decode(), "time ran out"
            return done.stdout.decode(), (done.stderr or done.stdout).decode().strip()[
                -4000:
            ] if done.returncode else None

        for backend in BACKENDS:
            printed, error = run("benchmarks/fps.py", "--only=gpu", f"--backend={backend}", "--json", "--seconds=2")
            report["benchmark"][backend] = {"error": error} if error else json.loads(printed)["gpu"]
            args.output.write_text(json.dumps(report, indent=2) + "\n")
            own = backend.partition("-")[0] if backend != BACKENDS[0] else "not (tensorrt or onnxruntime)"
            printed, fault = run(
                "-m", "pytest", "tests/engine/backends/cuda/test_gpu.py", "-v", "--tb=short", "-k", own
            )
            report["tests"] |= dict(re.findall(r"::(test_.*?) (PASSED|FAILED|ERROR|SKIPPED)", printed))
            report["tests"] |= {f"all for {backend}": fault} if fault else {}
            args.output.write_text(json.dumps(report, indent=2) + "\n")
            failed |= bool(error or fault)
    print(json.dumps(report["benchmark"], indent=2), f"Wrote {args.output}", sep="\n")
    sys.exit(int(failed))


def is_installed(module: str) -> bool:
    return bool(find_spec(module.partition(".")[0]) and find_spec(module))


def checkout_environment(folder: Path) -> dict[str, str]:
    """The checkout's packages and entry points as an install would give them, with no build tools or network."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    (metadata := folder / f"vqla-{project['version']}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: vqla\nVersion: {project['version']}\n")
    points = "".join(f"{name} = {target}\n" for name, target in project["entry-points"]["vqla.backends"].items())
    (metadata / "entry_points.txt").write_text(f"[vqla.backends]\n{points}")
    paths = [folder, *(ROOT / name for name in settings["tool"]["setuptools"]["packages"]["find"]["where"])]
    search_path = os.pathsep.join(map(str, filter(None, [*paths, os.environ.get("PYTHONPATH")])))
    return os.environ | {"PYTHONPATH": search_path}


if __name__ == "__main__":
    main()
