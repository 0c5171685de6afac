"""The time from sending an IMAGE to `vqla igtl` on loopback until the last of its answers has come back."""

import json
import socket
import subprocess
import sys
import time

import numpy as np
from pyigtl import ImageMessage

from vqla.apps.igtl.messages import HEADER, Header
from vqla.cli.running import ArgumentParser, run_command
from vqla.errors import VqlaError
from vqla.imaging.drawings import Clip


def main() -> None:
    parser = ArgumentParser(prog="igtl.py", description=__doc__)
    parser.add_argument("--model", default="laparoscopic")
    parser.add_argument("--frames", type=int, default=300, help="of each size")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    def command() -> None:
        words = [sys.executable, "-m", "vqla", "igtl", "--model", args.model, "--port=0"]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
            try:
                port = listening_port(server)
                rows = {f"{w}x{h}": round_trips(port, w, h, args.frames) for w, h in [(640, 480), (1920, 1080)]}
            finally:
                server.terminate()
        table = (f"{name:12}" + "".join(f"  {key} {n:.2f}" for key, n in row.items()) for name, row in rows.items())
        print(json.dumps(rows, indent=2) if args.json else "\n".join(table))

    run_command(parser.prog, command)


def listening_port(server: subprocess.Popen[str]) -> int:
    line = ""
    for line in server.stderr or ():
        if line.startswith("Listening on"):
            return int(line.partition(";")[0].rpartition(":")[2])
    raise VqlaError(line)


def round_trips(port: int, width: int, height: int, count: int) -> dict[str, float]:
    image = Clip(width=width, height=height).draw(80)[0]
    message, waits = bytearray(ImageMessage(image[np.newaxis]).pack()), []
    version, kind, device, _, size, checksum = HEADER.unpack_from(message)
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
        for number in range(count):
            HEADER.pack_into(message, 0, version, kind, device, number * 2**32 // 60, size, checksum)
            started = time.perf_counter()
            connection.sendall(message)
            while (header := Header.parse(memoryview(replies.read(HEADER.size)))).kind != b"STRING":
                replies.read(header.body_size)
            text = replies.read(header.body_size)
            waits.append(1000 * (time.perf_counter() - started))
            if header.device != "vqla":
                raise VqlaError(text[4:].decode())
    return {"median_ms": float(np.median(waits)), "p99_ms": float(np.percentile(waits, 99))}


if __name__ == "__main__":
    main()
