import numpy as np
import pytest
from PIL import Image

from vqla import VqlaError
from vqla.imaging.preprocessing import InputSpec
from vqla_training.data import read_dataset
from vqla_training.data.labels import Topic
from vqla_training.data.questions import trainable_questions
from vqla_training.data.scenes import load_scenes

SPEC = InputSpec(64, 64, "linear")
CSV = """split,video,image,width,height,tool,x1,y1,x2,y2,action,target,phase
train,v1,a.png,200,100,hook,110,10,130,30,dissect,liver,preparation
train,v1,a.png,200,100,specimen bag,160,60,203,90,,,preparation
train,v1,b.png,200,100,hook,160,60,190,90,,,
train,v1,c.png,200,100,,,,,,,,
test,v2,d.png,200,100,stapler,110,10,130,30,staple,,
"""


@pytest.fixture
def folder(tmp_path):
    """Frames whose left half is a black border."""
    image = np.pad(np.full((100, 100, 3), 120, np.uint8), ((0, 0), (100, 0), (0, 0)))
    for name in "abcd":
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    (tmp_path / "objects.csv").write_text(CSV)
    return tmp_path


def test_questions_exist_only_where_train_labels_them(folder):
    assert {question.text: question.answers[:2] for question in trainable_questions(read_dataset(folder))} == {
        "Where is the hook located?": ("left-bottom", "left-top"),
        "Where is the specimen bag located?": ("left-bottom", "left-top"),
        "What is the state of the hook?": ("dissect", "not-visible"),
        "What is the hook acting on?": ("liver", "not-visible"),
        "What is the surgical phase?": ("preparation",),
        "Is the hook visible?": ("yes", "no"),
        "Is the specimen bag visible?": ("yes", "no"),
        "Which tools are visible?": ("none", "hook"),
    }


def test_facts_leave_out_borders_and_tell_absent_from_unknown(folder):
    dataset = read_dataset(folder)
    where, bag, state, _, phase, _, is_bag, which = trainable_questions(dataset)
    first, second, empty = load_scenes(dataset.split("train"), SPEC)
    (fact,) = first.facts(where, True)
    assert (fact.answer, fact.box.tolist()) == ("left-top", [0.1, 0.1, 0.3, 0.3])
    assert first.facts(bag, True)[0].box[2] == 1
    assert first.facts(phase, True) == [("preparation", None)]
    assert second.facts(state, True)[0].answer is None
    assert second.facts(phase, True) is None
    assert second.facts(bag, True) == empty.facts(state, True) == second.facts(is_bag, True) == []
    assert [scene.facts(which, True)[0].answer for scene in (first, empty)] == ["hook, specimen bag", "none"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";"),
        CSV.replace(",", ";").replace(";110;", ";110,0;"),
        CSV.replace(",", ", ").replace("\n", "\n\n"),
        "Our labels\n" + CSV.replace("split,", "Split,").replace("hook", "Hook").replace("n bag", "n_bag"),
        CSV.replace("110,10,130,30", "130,30,110,10"),
        CSV.replace("190,90,,,", "190,90,NA,#N/A,NaN"),
        CSV + CSV.splitlines()[1],
    ],
)
def test_files_as_people_save_them_give_the_same_data(folder, saved):
    clean = read_dataset(folder)
    (folder / "objects.csv").write_bytes(saved.encode())
    assert read_dataset(folder) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("train,v1,b.png,200,100,hook,1,2,x,4,,,", "not a number"),
        ("train,v1,b.png,200,100,hook,1,2,inf,4,,,", "not a number"),
        ("train,v1,b.png,200,100,,1,2,3,4,,,", "no tool"),
        ("train,v1,b.png,200,100,hook,1,5,2,5,3,5,4,5,,,cut", "more cells"),
        ("train,v1,z.png,200,100,hook,1,2,3,4,,,", "does not exist"),
        ("dev,v1,b.png,200,100,hook,1,2,3,4,,,", "split"),
        ("test,v1,b.png,200,100,hook,1,2,3,4,,,", "both train and test"),
        ("train,v1,a.png,200,100,hook,1,2,3,4,,,cleaning", "two phases"),
        ("train,v1,b.png,200,100,hook,1,2,1,4,,,", "no area"),
        ("train,v1,b.png,200,100,hook,310,10,330,30,,,", "outside"),
        ("train,v1,b.png,200,100,hook,0.1,0.2,0.5,0.6,,,", "fractions"),
        ("train,v1,b.png", "fewer cells"),
    ],
)
def test_a_bad_row_is_named_by_its_line(folder, row, cause):
    (folder / "objects.csv").write_text(CSV + row)
    with pytest.raises(VqlaError, match=rf"objects\.csv, line 7: .*{cause}"):
        read_dataset(folder)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("200,100", "400,200", "is 200x100"), ("110,10,130,30", "10,10,30,30", "outside")],
)
def test_labels_that_do_not_fit_their_frame_are_refused(folder, old, new, cause):
    (folder / "objects.csv").write_text(CSV.replace(old, new))
    with pytest.raises(VqlaError, match=rf"a\.png.*{cause}"):
        load_scenes(read_dataset(folder).frames, SPEC)


def write_endovis(folder, name, lines):
    (folder / "vqla/label").mkdir(parents=True)
    (folder / "left_frames").mkdir()
    (folder / "vqla/label" / name).write_text(lines)
    Image.new("RGB", (1280, 1024), "red").save(folder / "left_frames/frame000.jpg")


def test_both_endovis_layouts_ask_the_same_questions(tmp_path):
    for sequence in ("seq_2", "seq_16"):
        lines = "What is the state of bipolar_forceps?|Tool_Manipulation|1,1,641,513\n"
        write_endovis(tmp_path / "18" / sequence, "frame000_QA.txt", lines)
    write_endovis(
        tmp_path / "17", "frame000.txt", "What is the state of bipolar forceps?|Tool-Manipulation|1,1,641,513"
    )
    new, old = read_dataset(tmp_path / "18"), read_dataset(tmp_path / "17")
    assert [frame.split for frame in new.frames + old.frames] == ["val", "train", "test"]
    (question,) = trainable_questions(new)
    (fact,) = load_scenes(old.frames, SPEC)[0].facts(question, True)
    assert (fact.answer, fact.box.tolist()) == ("Tool-Manipulation", [0, 0, 0.5, 0.5])


@pytest.mark.parametrize(("answer", "follows"), [("left-top", True), ("left-bottom", False)])
def test_locations_move_only_where_they_are_the_boxes_quadrants(tmp_path, answer, follows):
    write_endovis(tmp_path / "seq_2", "frame000_QA.txt", f"Where is suction located?|{answer}|10,10,90,90")
    assert read_dataset(tmp_path).locations_follow_boxes == follows


def test_a_bad_endovis_line_is_named(tmp_path):
    write_endovis(tmp_path, "frame000.txt", "\nWhere is suction located?|left-top")
    with pytest.raises(VqlaError, match=r"frame000\.txt, line 2"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "counts", "questions"),
    [("robotic", [1125, 225, 450], 15), ("laparoscopic", [1828, 176, 541], 28)],
)
def test_the_real_sets(shared, name, counts, questions):
    dataset = read_dataset(shared / "data" / name)
    assert [len(dataset.split(split)) for split in ("train", "val", "test")] == counts
    assert len(trainable_questions(dataset)) == questions


def test_the_real_endovis_sample(shared):
    dataset = read_dataset(shared / "data/endovis18/sample")
    assert (len(dataset.split("train")), len(dataset.split("val"))) == (3, 2)
    assert dataset.frames[0].objects[0].answers == {Topic("organ", None): "kidney"}
