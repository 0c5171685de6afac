"""DICOM, stereo tags, second tracks and HDR."""

import io

import av
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from support import CLIP, read_jsonl, refused, run
from support.streaming import GRASPER
from support.videos import decode, number_of, numbered, write_video
from vqla import VqlaError
from vqla.imaging.frames import YuvFrame
from vqla.video import open_source

COUNT = 12
STREAMS = {"mp4": ("libx264", uid.MPEG4HP41), "h264": ("libx264", uid.MPEG4HP41F), "m2v": ("mpeg2video", uid.MPEG2MPML)}


def write_dicom(path, kind, **timing):
    images, tags = [numbered(number) for number in range(COUNT)], Dataset()
    tags.file_meta, colours = FileMetaDataset(), "YBR_PARTIAL_420"
    if kind in STREAMS:
        codec, syntax = STREAMS[kind]
        data = write_video(path.with_suffix(f".{kind}"), images, codec=codec).read_bytes()
        tags.PixelData = encapsulate([data], fragments_per_frame=3, has_bot=False)
    elif kind.startswith("jpeg"):
        files, syntax, colours = [io.BytesIO() for _ in images], uid.JPEGBaseline8Bit, "YBR_FULL_422"
        for image, file in zip(images, files, strict=True):
            Image.fromarray(image).save(file, "jpeg", subsampling=1)
        tags.PixelData = encapsulate([file.getvalue() for file in files], 1 if kind == "jpeg" else 2, has_bot=False)
    else:
        syntax, colours = uid.ImplicitVRLittleEndian if kind == "implicit" else uid.ExplicitVRLittleEndian, "RGB"
        tags.PixelData = np.array(images).tobytes()
    tags.file_meta.TransferSyntaxUID = syntax
    tags.update({"SOPClassUID": uid.VideoEndoscopicImageStorage, "SOPInstanceUID": uid.generate_uid()})
    tags.update({"Rows": 96, "Columns": 160, "SamplesPerPixel": 3, "PhotometricInterpretation": colours})
    tags.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0, "PlanarConfiguration": 0})
    tags.update({"NumberOfFrames": COUNT, "PatientName": "Okafor^Ngozi"} | timing)
    tags.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("kind", [*STREAMS, "jpeg", "jpeg in parts", "explicit", "implicit"])
@pytest.mark.parametrize(
    ("timing", "steps_ms"),
    [({"FrameTime": 100}, [100] * 11), ({"FrameTimeVector": [0, *range(20, 130, 10)]}, range(20, 130, 10))],
)
def test_dicom_gives_every_frame_at_its_own_time_whatever_its_name(tmp_path, kind, timing, steps_ms):
    times = np.cumsum([0, *steps_ms]) / 1000
    with open_source(write_dicom(tmp_path / "IM0001", kind, **timing)) as reader:
        frames = list(reader)
        assert [number_of(frame) for frame, _ in frames] == list(range(COUNT))
        assert [time_s for _, time_s in frames] == pytest.approx(times, abs=1e-3)
        assert [number_of(frame) for frame, _ in reader.frames(frames[5].time_s, frames[8].time_s)] == [5, 6, 7]
        assert number_of(reader.frame_at(times[3] + 0.01).frame) == 3


def test_no_tag_reaches_an_output_and_a_cut_off_file_says_so(tmp_path):
    source, outputs = write_dicom(tmp_path / "a.dcm", "jpeg", CineRate=10), [tmp_path / "a.mp4", tmp_path / "a.jsonl"]
    done = run("vqla", "stream", source, *GRASPER, "-o", outputs[0], "--jsonl", outputs[1])
    assert read_jsonl(outputs[1])[-1]["time_s"] == 1.1
    assert b"Okafor" not in b"".join(path.read_bytes() for path in outputs) + done.stderr.encode()
    source.write_bytes(source.read_bytes()[:400])
    assert "DICOM" in refused("vqla", "stream", source, *GRASPER)


@pytest.mark.parametrize(
    ("tag", "layout"), [("left_right", "side-by-side"), ("top_bottom", "top-bottom"), ("mono", None)]
)
def test_a_stereo_tag_is_obeyed(tmp_path, tag, layout):
    path = write_video(tmp_path / "a.mkv", [numbered(1)], configure=lambda it: it.metadata.update(stereo_mode=tag))
    with open_source(path) as reader:
        assert (reader.stated_stereo(), len(list(reader))) == (layout, 1)


def test_a_second_track_is_named_and_can_be_chosen(tmp_path, caplog):
    with av.open(str(path := tmp_path / "a.mkv"), "w") as container:
        streams = [container.add_stream("libx264", 25, width=160, height=96) for _ in range(2)]
        for number, stream in enumerate(streams, 1):
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(numbered(number), "rgb24")), *stream.encode(None)])
    for track, expected in [(None, 1), (2, 2)]:
        with open_source(path, track=track) as reader:
            assert [number_of(frame) for frame, _ in reader] == [expected]
    assert ["tracks 1 (160x96), 2 (160x96)" in message for message in caplog.messages] == [True]
    with pytest.raises(VqlaError, match="no video track 3"):
        open_source(path, track=3)


@pytest.mark.slow
def test_hdr_gets_the_colours_of_the_footage_that_it_was_made_from(shared):
    with open_source(shared / "cases/video/hdr-hlg.mp4") as reader:
        frame = next(iter(reader)).frame
    colour = YuvFrame((), frame.matrix, frame.full_range).rgb([np.uint8([[plane.mean()]]) for plane in frame.planes])
    original = decode(shared / "data/videos/laparoscopic_720p.mp4")[0][1]
    assert colour.ravel() == pytest.approx(original.mean((0, 1)), abs=6)  # untouched, its red is 22 too low


def test_a_clip_lasts_as_long_as_it_is(tmp_path):
    source = write_video(tmp_path / "a.mp4", [CLIP.draw(0)[0]] * 20, times=[number * 0.5 for number in range(20)])
    run(
        "vqla",
        "stream",
        source,
        *GRASPER,
        "--start=8",
        "--keep-all",
        "-o",
        tmp_path / "out.mp4",
        "--jsonl",
        tmp_path / "out",
    )
    assert [line["time_s"] for line in read_jsonl(tmp_path / "out")] == [8, 8.5, 9, 9.5]
    assert [time_s for time_s, _ in decode(tmp_path / "out.mp4")] == [0, 0.5, 1, 1.5]
