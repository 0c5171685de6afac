import os
import re

import pytest

from support import ROOT
from vqla import VqlaError
from vqla._util.files import atomic_path


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_links_and_pipes_are_not_replaced(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "target")
    with atomic_path(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink() and link.read_text() == "new"
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(VqlaError, match="not a plain file"), atomic_path(pipe):
        pass


def test_the_manuals_example_runs(capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/usage.md").read_text(), re.DOTALL)
    exec(example, {})
    assert len(capsys.readouterr().out.splitlines()) == 1
