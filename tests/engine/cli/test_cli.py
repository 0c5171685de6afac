import json

import numpy as np
from PIL import Image

from support import CLIP, refused, run
from support.videos import decode
from vqla import Engine


def test_the_demo_writes_a_video_and_says_that_it_is_drawn(tmp_path):
    printed = run("vqla", "demo", cwd=tmp_path).stdout
    for part in ("drawn", "Where is the grasper located?", "a second", "vqla stream"):
        assert part in printed
    assert len(decode(tmp_path / "demo.mp4")) == 300
    assert "--overwrite" in refused("vqla", "demo", cwd=tmp_path)


def test_questions_lists_questions_with_their_answers():
    printed = run("vqla", "questions", "--model", "drawings").stdout
    questions = Engine("drawings").questions
    assert printed.count("?") == len(questions)
    assert f"{questions[0].text}\n    " in printed and all(answer in printed for answer in questions[0].answers)


def test_ask_answers_each_image_in_order(tmp_path):
    Image.fromarray(CLIP.draw(80)[0]).save(tool := tmp_path / "tool.png")
    Image.fromarray(np.zeros((50, 50, 3), np.uint8)).save(black := tmp_path / "black.png")
    asking = ("ask", tool, black, "--model", "drawings", "-q", "show me the scissors")
    first, second = map(json.loads, run("vqla", *asking, "--json").stdout.splitlines())
    assert (first["frame"], first["time_s"], first["answers"][0]["answer"]) == (0, None, "right-top")
    assert second == {
        "frame": 1,
        "time_s": None,
        "status": "no-signal",
        "answers": [],
        "tools": [],
        "source": str(black),
    }
    table = run("vqla", *asking).stdout
    assert table.index("tool.png") < table.index("right-top") < table.index("black.png") < table.index("no-signal")


def test_mistakes_are_one_line(clip):
    assert "--model" in refused("vqla", "ask", clip)
    assert "vqla stream" in refused("vqla", "ask", clip, "--model", "drawings")
    assert "clip.mp4: not a vqla model" in refused("vqla", "questions", "--model", clip)
    assert "--data" in refused("vqla-export", "drawings", "--int8")
