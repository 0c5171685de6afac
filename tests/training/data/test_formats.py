"""The same labels in each layout, clean and as people save them."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from support import refused, run
from vqla import VqlaError
from vqla.imaging.preprocessing import InputSpec
from vqla_training.data import read_dataset, read_labels
from vqla_training.data.formats.folder import video_named
from vqla_training.data.questions import all_answers, trainable_questions
from vqla_training.data.scenes import load_scenes
from vqla_training.data.splits import folds
from vqla_training.data.summary import check_images

TOOLS = ["Hook", "SpecimenBag"]
FRAMES = {
    "train/images/v01_0001.png": [(0, 20, 10, 60, 50), (1, 100, 40, 180, 90)],
    "train/images/v01_0002.png": [],
    "val/images/v02_0001.png": [(0, 120, 20, 160, 60)],
}
EXPECTED = [
    ("train", "v01", [("hook", (20, 10, 60, 50)), ("specimen bag", (100, 40, 180, 90))]),
    ("train", "v01", []),
    ("val", "v02", [("hook", (120, 20, 160, 60))]),
]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def beside(root, image, folder, suffix):
    return (root / image.replace("images", folder)).with_suffix(suffix)


def write_voc(root):
    for image, boxes in FRAMES.items():
        objects = "".join(
            f"<object><name>{TOOLS[tool]}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>\n"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
            for tool, x1, y1, x2, y2 in boxes
        )
        size = "<size><width>200</width><height>100</height></size>"
        write(beside(root, image, "labels", ".xml"), f"<annotation>{size}\n{objects}</annotation>")


def write_coco(root):
    for split in ("train", "val"):
        names = [name for name in FRAMES if name.startswith(split)]
        content = {
            "images": [{"id": name, "file_name": name.split("/")[-1], "width": 200, "height": 100} for name in names],
            "categories": [{"id": number + 1, "name": name} for number, name in enumerate(TOOLS)],
            "annotations": [
                {"image_id": name, "category_id": tool + 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
                for name in names
                for tool, x1, y1, x2, y2 in FRAMES[name]
            ],
        }
        write(root / f"annotations/instances_{split}2017.json", json.dumps(content, indent=1))


def write_yolo(root):
    write(root / "data.yaml", f"train: ../train/images\nval: ../val/images\nnames: {TOOLS}\n")
    for image, boxes in FRAMES.items():
        lines = [f"{n} {(a + c) / 400} {(b + d) / 200} {(c - a) / 200} {(d - b) / 100}\n" for n, a, b, c, d in boxes]
        if lines:
            write(beside(root, image, "labels", ".txt"), "".join(lines))


def write_cvat(root):
    images = "".join(
        f'<image name="{image}" subset="{image.split("/")[0]}" width="200" height="100">\n'
        + "".join(
            f'<box label="{TOOLS[n]}" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"></box>\n' for n, a, b, c, d in boxes
        )
        + "</image>"
        for image, boxes in FRAMES.items()
    )
    write(root / "annotations.xml", f"<annotations><version>1.1</version>{images}</annotations>")


def write_masks(root, colours=(32, 64), names=("32", "64")):
    write(root / "classes.csv", f"value,tool\n{names[0]},{TOOLS[0]}\n{names[1]},{TOOLS[1]}\n")
    for image, boxes in FRAMES.items():
        mask = np.zeros((100, 200, *np.shape(colours[0])), np.uint8)
        for tool, x1, y1, x2, y2 in boxes:
            mask[y1:y2, x1:x2] = colours[tool]
        mask[:, 40:42], mask[98, 2] = 0, colours[0]  # a thread across a tool, and a speck
        (path := beside(root, image, "masks", ".png")).parent.mkdir(exist_ok=True)
        Image.fromarray(mask).save(path)


def write_colour_masks(root):
    write_masks(root, [(0, 0, 255), (255, 128, 0)], ["#0000FF", "#ff8000"])


@pytest.fixture
def root(tmp_path):
    for number, image in enumerate(FRAMES):
        (tmp_path / image).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100), (120, 60, 60 + number)).save(tmp_path / image)
    return tmp_path


def labels(root):
    frames = read_dataset(root).frames
    return [(frame.split, frame.video, [(item.name, item.box) for item in frame.objects]) for frame in frames]


def rewrite(root, change):
    for path in root.rglob("*"):
        if path.suffix in (".xml", ".json", ".txt", ".yaml", ".csv"):
            path.write_bytes(change(path.read_text()).encode())


@pytest.mark.parametrize("layout", [write_voc, write_coco, write_cvat, write_yolo, write_masks, write_colour_masks])
@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace("SpecimenBag", "SPECIMEN_BAG").replace("Hook", "hook").replace("xmin", "XMin"),
    ],
)
def test_every_layout_gives_the_same_data(root, layout, saved):
    layout(root)
    rewrite(root, saved)
    assert labels(root) == EXPECTED


@pytest.mark.parametrize(
    ("layout", "old", "new"),
    [
        (write_voc, "<xmin>20</xmin><ymin>10</ymin>\n<xmax>60<", "<xmin>60.0</xmin><ymin>10</ymin>\n<xmax>20,0<"),
        (write_coco, "20,\n    10,\n    40,", "60,\n    10,\n    -40,"),
        (write_yolo, "0 0.2 0.3 0.2 0.4", "0 0.1 0.1 0.3 0.2 0.2 0.5"),
        (write_yolo, "0 0.2 0.3 0.2 0.4", "0.0\t0,2\t0,3\t0,2\t0,4"),
        (write_yolo, "0 0.2 0.3 0.2 0.4", "0 0.2 0.3 0.2 0.4 17"),
        (write_coco, '"width": 200', '"width": null'),
        (write_coco, '"v01_0001.png"', r'"..\\..\\label-studio\\media\\upload\\4\\v01_0001.png"'),
        (write_coco, '"v01_0001.png"', '"/data/local-files/?d=v01_0001.png"'),
        (write_coco, '"v01_0001.png"', '"/data/local-files/?d=our%20site%2Fv01_0001.png"'),
        (write_cvat, 'xtl="100" ytl="40" xbr="180" ybr="90"', 'xtl="115" ytl="25" xbr="165" ybr="105" rotation="90"'),
        (
            write_cvat,
            '<box label="Hook" xtl="20" ytl="10" xbr="60" ybr="50"></box>',
            '<polygon label="Hook" points="20,10;60,30;40,50"/>',
        ),
        (write_masks, "value,tool\n32,Hook\n64,", "Our classes\nValue;Tool\n32;Hook\n64;"),
    ],
)
def test_other_ways_to_write_a_label(root, layout, old, new):
    layout(root)
    assert any(old.encode() in path.read_bytes() for path in root.rglob("*.*"))
    rewrite(root, lambda text: text.replace(old, new))
    assert labels(root) == EXPECTED


@pytest.mark.parametrize(
    ("layout", "old", "new", "cause"),
    [
        (write_voc, "<xmin>100", "<xmin>abc", r"v01_0001\.xml, line 4: 'abc' is not a number"),
        (write_voc, "<xmin>100", "<xmin>1,000", r"line 4: '1,000' could be 1000 or 1\.000"),
        (write_voc, "</annotation>", "", r"v01_0001\.xml, line 6: is not XML"),
        (write_coco, '"category_id": 2', '"category_id": 9', r"annotations\[1\]: no category has the id 9"),
        (write_coco, '"bbox"', '"box"', r"train2017\.json, annotations\[0\] bbox: Field required"),
        (write_coco, '"width": 200,', '"width": 200', r"train2017\.json: Invalid JSON.*line 7"),
        (write_coco, '"v02_0001.png"', '"v02_0009.png"', r"images\[0\]: the image .*v02_0009\.png does not exist"),
        (write_yolo, "1 0.7", "5 0.7", r"v01_0001\.txt, line 2: no class has the number 5"),
        (write_yolo, "1 0.7", "1 140", r"line 2: the box is in pixels"),
        (write_masks, "64,", "65,", r"v01_0001\.png: classes\.csv does not name its value 64"),
    ],
)
def test_a_fault_is_named_with_its_place(root, layout, old, new, cause):
    layout(root)
    rewrite(root, lambda text: text.replace(old, new))
    with pytest.raises(VqlaError, match=cause):
        read_dataset(root)


def test_yolo_reads_what_its_yaml_names_and_nothing_else(root):
    write_yolo(root)
    shutil.copytree(root / "val/images", root / "runs/detect")
    (root / "runs/detect/v02_0001.png").rename(root / "runs/detect/batch.png")
    write(root / "first.txt", "./train/images/v01_0001.png\n./train/images/v01_0002.png")
    write(root / "data.yaml", f"train: first.txt\nval: /elsewhere/set/val\nnames: {TOOLS}\nkpt_shape: [1, 2]\n")
    rewrite(root, lambda text: text.replace("0.2 0.4\n", "0.2 0.4 0.9 0.9\n"))
    assert labels(shutil.copytree(root, root.with_name(f"{root.name} train") / "train/set")) == EXPECTED


def test_each_yolo_export_has_its_own_classes(root):
    for split, names in {"train": "hook\nbag", "val": "bag\nhook"}.items():
        write(root / split / "obj.names", names)
        write(next((root / split).rglob("*1.png")).with_suffix(".txt"), "0 .5 .5 .2 .2")
    assert [name for *_, boxes in labels(root) for name, _ in boxes] == ["hook", "bag"]


def test_cvats_attributes_are_kept(root):
    write_coco(root)
    attributes = '"attributes": {"Action": "Cut", "target": "__undefined__", "phase": "closing", "occluded": false},'
    rewrite(root, lambda text: text.replace('"category_id": 1,', f'"category_id": 1, {attributes}'))
    frame = read_dataset(root).frames[0]
    assert (list(frame.objects[0].answers.values()), list(frame.scene.values())) == ([None, "cut", None], ["closing"])


@pytest.mark.parametrize("content", ["", "{}", '{"images": [], "annotations": [], "categories": []}'])
def test_an_empty_split_is_not_dropped_silently(root, content):
    write_coco(root)
    write(root / "annotations/instances_val2017.json", content)
    with pytest.raises(VqlaError, match="split would be lost"):
        read_dataset(root)


def test_frames_of_one_name_keep_their_own_masks_and_labels(tmp_path):
    videos = [f"v{number}" for number in range(12)]
    for video in videos:
        for folder in ("images", "masks"):
            (tmp_path / folder / video).mkdir(parents=True)
            Image.new("L", (20, 10)).save(tmp_path / folder / video / "0001.png")
        write(tmp_path / f"labels/{video}/0001.txt", f"{video[1:]} .5 .5 .2 .2")
    write(tmp_path / "classes.txt", "\n".join(videos))
    assert {(frame.video, frame.objects[0].name) for frame in read_dataset(tmp_path).frames} == {
        (it, it) for it in videos
    }
    rows = (f"train,images/{video}/0001.png,hook,1,1,5,5" for video in videos)
    write(tmp_path / "objects.csv", "\n".join(["split,image,tool,x1,y1,x2,y2", *rows]))
    assert [frame.mask.parent.name for frame in read_dataset(tmp_path).frames] == videos
    (tmp_path / "masks/v0/0001.png").rename(tmp_path / "masks/0001.png")
    with pytest.raises(VqlaError, match="several images have its name"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda path: Image.new("RGB", (300, 100)).save(path), "is 300x100, but its labels are for 200x100"),
        (lambda path: Image.new("RGB", (100, 200)).save(path), "rotation"),
        (lambda path: path.write_bytes(path.read_bytes()[:150]), "v02_0001.png"),
    ],
)
def test_the_check_reads_every_image(root, fault, cause):
    write_coco(root)
    fault(root / "val/images/v02_0001.png")
    with pytest.raises(VqlaError, match=cause):
        check_images(read_dataset(root))


def test_voc_lists_give_the_splits(root):
    write_voc(root)
    for name, text in {"trainval": "v02_0001\n", "test": "v01_0001\r\n", "hook_test": "v01_0002 -1\n"}.items():
        write(root / f"ImageSets/Main/{name}.txt", text)
    assert [row[:2] for row in labels(root)] == [("test", "v01"), ("train", "v02")]


@pytest.mark.parametrize(
    ("name", "video"),
    [
        ("images/v09_046050.jpg", "v09"),
        ("CASE021/00001.jpg", "case021"),
        ("images/train/seq1_frame000.png", "seq1"),
        ("valid/images/op3_mp4-12_jpg.rf.0a1b2c.jpg", "op3_mp4"),
        ("images/fd5c2eb2-v01_0001.jpg", "v01"),
        ("20240102-op_0001.jpg", "20240102_op"),
        ("train2017/000000000139.jpg", None),
        ("val/frame_0001.png", None),
        ("IMG_20240102.jpg", None),
    ],
)
def test_a_name_gives_its_video_only_if_it_tells_one(tmp_path, name, video):
    assert video_named(type(tmp_path)(name)) == video


def test_the_command_summarises_draws_and_refuses_a_leak(root, tmp_path_factory):
    write_yolo(root)
    picture = tmp_path_factory.mktemp("out") / "samples.png"
    summary = [line.split() for line in run("vqla-data", root, "--samples", picture).stdout.splitlines()]
    assert ["frames", "2", "1"] in summary and ["specimen", "bag", "1", "-"] in summary
    assert Image.open(picture).getpixel((48, 100))[1] > 200  # the hook's left side
    shutil.copy(root / "train/images/v01_0002.png", root / "val/images/v01_0003.png")
    assert "the video 'v01' is in both train" in refused("vqla-data", root)


def test_folds_hold_out_each_video_once_and_never_test(shared):
    dataset = read_dataset(shared / "data/laparoscopic")
    held_out = [{frame.video for frame in fold.split("val")} for fold in folds(dataset, 3)]
    assert sorted(video for videos in held_out for video in videos) == [f"v0{n}" for n in (1, 3, 5, 6, 7, 8, 9)]
    assert all(len(fold.frames) == 1828 + 176 for fold in folds(dataset, 3))


def test_real_voc_files_give_the_boxes_of_the_table(shared):
    voc, table = (read_dataset(shared / "data/laparoscopic" / name) for name in ("voc-sample", ""))
    expected = {frame.image.name: frame for frame in table.frames}
    assert len(voc.frames) == 141
    for frame in voc.frames:
        boxes = [{(item.name, item.box) for item in each.objects} for each in (frame, expected[frame.image.name])]
        assert boxes[0] == boxes[1] and frame.video == "v09"


def test_psi_ava_has_its_answers_and_no_boxes(shared, tmp_path):
    shutil.copy(shared / "data/psi-ava/fold1_val_coco.json", tmp_path / "train.json")
    dataset = read_labels(tmp_path)
    assert (dataset.name, len(dataset.frames), dataset.frames[0].video) == ("PSI-AVA", 1029, "case021")
    questions = trainable_questions(dataset, as_in_papers=True)
    assert [question.kind for question in questions] == ["location"] * 7 + ["phase", "step"]
    assert len(all_answers(questions)) == 35 - 1  # this split lacks one step
    assert not any(question.has_box for question in questions)
    dataset.frames[0].image.parent.mkdir()
    Image.new("RGB", (1280, 800), "red").save(dataset.frames[0].image)
    (scene,) = load_scenes(dataset.frames[:1], InputSpec(8, 8, "linear"))
    assert scene.facts(questions[0], True) == [("left-top", None)]
