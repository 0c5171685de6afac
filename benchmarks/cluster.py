"""What a Dask cluster adds to `vqla summarize`: many short recordings on loopback, beside the same on local cores."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

from streaming import repeated
from vqla._util.threads import usable_cores
from vqla.cli.running import ArgumentParser, run_command


def main() -> None:
    parser = ArgumentParser(prog="cluster.py", description=__doc__)
    parser.add_argument("recording", type=Path, help="a short one")
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--files", type=int, default=1000)
    args = parser.parse_args()

    def command() -> None:
        with tempfile.TemporaryDirectory() as name:
            (cases := Path(name, "cases")).mkdir()
            content = repeated(args.recording, Path(name, "one.mp4"), 1).read_bytes()
            for number in range(args.files):  # an empty atom makes each a recording of its own
                (cases / f"{number}.mp4").write_bytes(content + b"\0\0\0\x0cfree" + number.to_bytes(4))

            def seconds(output: str, *options: str) -> float:
                words = [
                    "-m",
                    "vqla",
                    "summarize",
                    str(cases),
                    f"--model={args.model}",
                    f"-o={name}/{output}",
                    *options,
                ]
                started = time.perf_counter()
                subprocess.run([sys.executable, *words], check=True, capture_output=True)
                return round(time.perf_counter() - started, 1)

            report: dict[str, object] = {"files": args.files, "local_s": seconds("local")}
            with LocalCluster(n_workers=usable_cores(), threads_per_worker=1, dashboard_address=None) as cluster:
                report["cluster_s"] = seconds("cluster", f"--scheduler={cluster.scheduler_address}")
            tables = [
                [path.read_bytes() for path in sorted(Path(name, it).glob("*.csv"))] for it in ("local", "cluster")
            ]
            print(json.dumps(report | {"same_tables": tables[0] == tables[1]}, indent=2))

    run_command(parser.prog, command)


if __name__ == "__main__":
    main()
