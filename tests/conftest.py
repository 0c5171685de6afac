import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import SHARED, write_clip
from vqla import Engine
from vqla_training.drawings import write_drawings


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def engine():
    return Engine("drawings")


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Three seconds of drawn instruments, as H.264."""
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", 90)


@pytest.fixture(scope="session")
def drawings(tmp_path_factory):
    """A very small data set."""
    folder = tmp_path_factory.mktemp("data") / "drawings"
    write_drawings(folder, {"train": 32, "val": 8, "test": 8})
    return folder


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium")
    if path is None:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
