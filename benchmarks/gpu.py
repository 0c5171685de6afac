"""Runs every GPU test and the GPU benchmark, and writes both as JSON. vqla itself need not be installed."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
LIMIT_S = 460


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu.json"))
    parser.add_argument("--overwrite", action="store_true")
    args = parser.parse_args()
    if args.output.exists() and not args.overwrite:
        sys.exit(f"gpu.py: {args.output}: already exists; add --overwrite to replace it")

    started = time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = checkout_environment(folder)

        def run(*arguments: str, limit: float) -> subprocess.CompletedProcess[str]:
            command = [sys.executable, *arguments]
            try:
                return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=limit)
            except subprocess.TimeoutExpired:
                return subprocess.CompletedProcess(command, 1, "", f"stopped after {limit:.0f} s")

        results = folder / "tests.xml"
        tests = run(
            "-m", "pytest", "tests/engine/backends/cuda/test_gpu.py", "-q", f"--junitxml={results}", limit=LIMIT_S / 2
        )
        print(tests.stdout + tests.stderr, flush=True)
        report: dict[str, Any] = {"tests": outcomes(results) if results.exists() else {"error": tests.stderr}}
        left = LIMIT_S - (time.monotonic() - started)
        timing = run("benchmarks/fps.py", "--only=gpu", "--json", "--seconds=2", limit=left)
    report["benchmark"] = {"error": timing.stderr.strip()} if timing.returncode else json.loads(timing.stdout)["gpu"]
    report["seconds"] = round(time.monotonic() - started)
    args.output.write_text(json.dumps(report, indent=2) + "\n")
    print(json.dumps(report["benchmark"], indent=2), f"Wrote {args.output}", sep="\n")
    sys.exit(1 if tests.returncode or timing.returncode else 0)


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


def outcomes(results: Path) -> dict[str, str]:
    return {
        case.attrib["name"]: "; ".join(f"{child.tag}: {child.get('message')}" for child in case) or "passed"
        for case in ElementTree.parse(results).iter("testcase")
    }


if __name__ == "__main__":
    main()
