import subprocess
import sys

import pytest

PROGRAM = """
import signal, time
from vqla.cli.running import run_command

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.{name})

def command():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.{name}, signal.default_int_handler)
    Finalized()
    for _ in range(500):
        time.sleep(0.01)

run_command("vqla", command)
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_that_lands_in_a_finalizer_still_ends_the_command(name):
    done = subprocess.run([sys.executable, "-c", PROGRAM.format(name=name)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "vqla: interrupted before the end\n")
