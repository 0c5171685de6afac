"""`vqla summarize --scheduler`, with a real Dask scheduler and workers on loopback."""

import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client, Security

from support import command, refused, run
from support.live import free_port
from support.operations import write_operation
from vqla.model import bundled

pytestmark = pytest.mark.slow
COUNT = 16


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    content = write_operation(folder / "0.mp4", 6).read_bytes()
    for number in range(1, COUNT):
        (folder / f"{number}.mp4").write_bytes(content + b"\0\0\0\x09free" + bytes([number]))
    return folder


@contextmanager
def cluster(folder, workers, tls=(), security=None):
    """Its address, and its workers' processes."""
    address = f"{'tls' if tls else 'tcp'}://127.0.0.1:{free_port()}"
    quiet = ["--no-dashboard", "--dashboard-address=127.0.0.1:0", *tls]
    with ExitStack() as stack:

        def start(*words):
            process = subprocess.Popen(command("dask", *words, *quiet), cwd=folder, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--host", address)
        processes = [start("worker", address, "--nthreads=1", "--no-nanny", "--host=127.0.0.1") for _ in range(workers)]
        with Client(address, timeout=60, security=security) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address, processes


def tables(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_stopped_run_goes_on_a_killed_worker_loses_nothing_and_the_tables_are_the_local_ones(cases, tmp_path):
    run("vqla", "summarize", cases, "-m", "drawings", "-o", tmp_path / "local")
    with cluster(tmp_path, 2) as (address, workers):
        words = command("vqla", "summarize", cases, "-m", "drawings", "-o", tmp_path / "remote", "--scheduler", address)
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as first:
            first.stderr.readline()
            first.send_signal(signal.SIGTERM)
            assert "Traceback" not in first.communicate(timeout=60)[1] and first.returncode == 130
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as second:
            second.stderr.readline()
            workers[0].kill()
            messages = second.communicate(timeout=200)[1]
    assert second.returncode == 0 and " 0 already done" not in messages, messages
    assert tables(tmp_path / "remote") == tables(tmp_path / "local") and len(tables(tmp_path / "local")) == COUNT + 4


def test_over_tls_a_worker_with_another_model_is_refused(cases, tmp_path):
    keys, model = Security.temporary(), tmp_path / "model.onnx"
    (tmp_path / "cert.pem").write_text(keys.tls_ca_file)
    (tmp_path / "key.pem").write_text(keys.tls_client_key)
    tls = [
        f"--tls-{name}={tmp_path / file}.pem"
        for name, file in {"ca-file": "cert", "cert": "cert", "key": "key"}.items()
    ]
    shutil.copy(bundled.resolve("drawings", bundled.INT8), model)
    with cluster(tmp_path, 1, tls, keys) as (address, _):
        words = ("vqla", "summarize", cases / "0.mp4", "-o", tmp_path / "out", "--scheduler", address, "--overwrite")
        assert "1 summarized" in run(*words, "-m", model, *tls).stderr
        assert "cannot reach the scheduler" in refused(*words, "-m", model)
        # Each process finds its own working folder behind this path, as machines find their own disks.
        (here := tmp_path / "here").mkdir()
        shutil.copy(bundled.resolve("robotic", bundled.INT8), here / model.name)
        assert "is refused: its" in refused(*words, "-m", f"/proc/self/cwd/{model.name}", *tls, cwd=here)
