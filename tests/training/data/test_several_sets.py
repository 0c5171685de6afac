"""Sets that label different things, and the tables that lie beside them."""

import numpy as np
import pytest
from PIL import Image

from vqla import VqlaError
from vqla.imaging.preprocessing import InputSpec
from vqla_training.data import read_dataset
from vqla_training.data.merging import merge, with_more_val
from vqla_training.data.questions import detector_for, trainable_questions
from vqla_training.data.scenes import load_scenes
from vqla_training.data.views import read_views
from vqla_training.data.workflows import read_workflow

SPEC = InputSpec(32, 32, "linear")


def write_set(folder, *rows):
    """A row is a video, an image, a tool, anatomy and a tip."""
    folder.mkdir()
    lines = ["split,video,image,tool,anatomy,tip_x,tip_y,x1,y1,x2,y2", *(f"train,{row},10,10,50,50" for row in rows)]
    (folder / "objects.csv").write_text("\n".join(lines))
    for row in rows:
        Image.new("RGB", (100, 100), "grey").save(folder / row.split(",")[1])
    return read_dataset(folder)


def presence(dataset):
    """For each frame, what its labels say of each name: in view, not in view, or nothing."""
    questions = [it for it in trainable_questions(dataset) if it.kind == "location"]
    return [
        {it.subject: facts and True for it in questions if (facts := scene.facts(it, True)) is not None}
        for scene in load_scenes(dataset.frames, SPEC)
    ]


def test_each_set_teaches_only_what_it_labels(tmp_path):
    sets = [
        write_set(tmp_path / "hooks", "a,1.png,hook,,,", "a,2.png,unknown,,,"),
        write_set(tmp_path / "bags", "b,1.png,bag,,,"),
        write_set(tmp_path / "organs", "c,1.png,,liver,,"),
        write_set(tmp_path / "robots", "d,1.png,stapler,,20,40"),
    ]
    dataset = merge(sets, {"open": ["hooks", "bags", "organs"], "robotic": ["robots"]})
    assert presence(dataset) == [
        {"hook": True, "stapler": []},
        {"stapler": []},  # the unknown instrument may be any of its own kind of surgery
        {"bag": True, "stapler": []},
        {"liver": True},
        {"stapler": True, "hook": [], "bag": []},
    ]
    detector = detector_for(trainable_questions(dataset), dataset)
    assert (sorted(detector.classes), detector.tip_classes) == (["bag", "hook", "stapler"], ("stapler",))
    assert load_scenes(dataset.frames[-1:], SPEC)[0].tips.tolist() == [[0.2, 0.4]]
    with pytest.raises(VqlaError, match="name the sets"):
        merge(sets, {"robotic": ["robots"]})


@pytest.mark.parametrize("row", ["a,1.png,hook,liver,,", "a,1.png,hook,,20,", "a,1.png,hook,,left,top"])
def test_an_unclear_row_is_named(tmp_path, row):
    with pytest.raises(VqlaError, match=r"objects.csv.*2"):
        write_set(tmp_path / "set", row)


def test_val_takes_whole_videos_that_no_other_set_has(tmp_path):
    first = write_set(tmp_path / "first", *(f"{video},{video}{n}.png,hook,,," for video in "abcd" for n in range(3)))
    second = write_set(tmp_path / "second", "d,1.png,hook,,,")
    assert [frame.video for frame in with_more_val([first, second], 0.25)[0].split("val")] == ["c"] * 3


def test_a_workflow_counts_order_duration_and_tools(tmp_path):
    rows = [
        f"v{video},{row}"
        for video in range(50)
        for row in ("phase,Open,0,300", "phase,close,300,400", "tool,clipper,290,350", "tool,laser,0,400")
    ]
    (path := tmp_path / "workflows.csv").write_text("\n".join(["video,kind,name,start_s,end_s", *rows]))
    workflow = read_workflow([path], ["close", "open"], ["clipper"])
    assert workflow.shares == pytest.approx([0.25, 0.75], abs=0.01)
    assert np.array(workflow.rates) == pytest.approx(np.array([[0, 0], [1 / 300, 0]]), abs=2e-4)
    assert workflow.tools == {"clipper": pytest.approx([0.5, 1 / 30], abs=0.01)}
    path.write_text("video,kind,name,start_s,end_s\nv,phase,open,9,3")
    with pytest.raises(VqlaError, match="an end after the start"):
        read_workflow([path], ["open"], [])
    path.write_text("Video,Kind,Name,Start S,End S\nv,phase,opening,3,9")
    with pytest.raises(VqlaError, match=r"none of the labelled phases \(open\)"):
        read_workflow([path], ["open"], [])


def test_views_that_are_unclear_teach_nothing(tmp_path):
    Image.new("RGB", (40, 40), "grey").save(tmp_path / "a.png")
    (path := tmp_path / "views.csv").write_text("video,image,view\nv,a.png,Inside\nv,a.png,unclear\nv,a.png,outside")
    assert [view.is_inside for view in read_views(tmp_path, SPEC)] == [True, False]
    path.write_text("video,image,view\nv,a.png,beside")
    with pytest.raises(VqlaError, match="'beside' is not one of"):
        read_views(tmp_path, SPEC)
    path.write_text("video,image,view\nv,a.png,unclear")
    with pytest.raises(VqlaError, match="has no view"):
        read_views(tmp_path, SPEC)


def test_columns_may_be_headed_in_words(tmp_path):
    write_set(folder := tmp_path / "set", "v,a.png,hook,,20,40")
    (path := folder / "objects.csv").write_text(path.read_text().replace("tip_x,tip_y", "Tip X,tip-y"))
    assert read_dataset(folder).frames[0].objects[0].tip == (20, 40)
