import shutil

import pytest

from support import SHARED
from vqla import Engine
from vqla.backends.cuda.device import why_no_gpu
from vqla_training.drawings import write_drawings


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(f"needs a GPU: {why_no_gpu()}")


@pytest.fixture(scope="session", autouse=True)
def own_engine_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VQLA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def engine():
    return Engine("drawings", backend="openvino")


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Three seconds of drawn instruments, as H.264."""
    from support.videos import write_clip  # the GPU tests run without PyAV

    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", 90)


@pytest.fixture(scope="session")
def drawings(tmp_path_factory):
    """A very small data set."""
    folder = tmp_path_factory.mktemp("data") / "drawings"
    write_drawings(folder, {"train": 32, "val": 8, "test": 8})
    return folder


@pytest.fixture(scope="module")  # while it lasts, its event loop keeps other tests from running their own
def chromium():
    path = shutil.which("chromium")
    if path is None:
        pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
