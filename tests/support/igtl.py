"""A running `vqla igtl`, and the peers that talk to it."""

import json
import re
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

from pyigtl import ImageMessage, MessageBase, StringMessage

from support import command


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Service:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def logged(self, pattern):
        return wait_for(lambda: re.search(pattern, self.log.read_text()) or self.process.poll())

    @property
    def port(self):
        return int(self.logged(r"Listening on 127.0.0.1:(\d+)")[1])

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)


@contextmanager
def running(folder, *args, model="drawings"):
    """It must end quietly on Ctrl-C, whatever its peers are doing."""
    with (log := folder / "igtl.log").open("w") as file:
        words = command("vqla", "igtl", "--model", model, "--backend=openvino", "--threads=1", *args)
        process = subprocess.Popen(words, stderr=file)
    try:
        yield Service(process, log)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0 and "Traceback" not in log.read_text(), log.read_text()
    finally:
        process.kill()


class LibraryPeer:
    def __init__(self, process, file):
        self.process, self.file = process, file

    def __call__(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def send(self, image, seconds, fraction=0, repeats=1, device="Endoscope", how="send"):
        image.tofile(self.file)
        assert self(how, self.file, image.shape[1], image.shape[0], device, seconds, fraction, repeats)

    def reply(self):
        """One frame's messages by device, which must all have the same `stamp`."""
        found = {}
        while "vqla" not in found:
            device, stamp, found[device] = self("receive")
            assert found.setdefault("stamp", stamp) == stamp
        return found | {"vqla": json.loads(found["vqla"])}


def packed(image, device="Endoscope", timestamp=5, **attributes):
    message = ImageMessage(image, device_name=device, timestamp=timestamp)
    vars(message).update(attributes)
    return message.pack()


def next_string(connection):
    def read(size):
        data = b""
        while len(data) < size:
            part = connection.recv(size - len(data))
            assert part, "the connection was closed"
            data += part
        return data

    while True:
        header = MessageBase.parse_header(read(58))
        body = read(header["body_size"])
        if header["message_type"] == "STRING":
            (message := StringMessage()).unpack(header, body)
            return message


def next_result(connection):
    message = next_string(connection)
    assert message.device_name == "vqla", message.string
    return json.loads(message.string)
