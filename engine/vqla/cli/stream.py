"""Answer about every frame of a recording, or the newest frames of a live source."""

import math
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from vqla._util.files import STANDARD_OUTPUT
from vqla.cli.interrupts import DeferredInterrupt
from vqla.cli.options import (
    add_engine,
    add_overwrite,
    add_questions,
    add_track,
    add_video_options,
    open_engine,
    open_session,
)
from vqla.cli.running import INTERRUPTED
from vqla.engine import Engine
from vqla.errors import VqlaError
from vqla.model import bundled
from vqla.tracking.video_session import VideoSession

if TYPE_CHECKING:
    from vqla.apps.stream import StreamPipeline
    from vqla.video.recorded.base import Reader


def add_arguments(parser: ArgumentParser) -> None:
    kinds = "a recording, a folder of frames, a pipe or -, camera:N, or an rtsp, srt or udp address"
    parser.add_argument("source", metavar="SOURCE", help=kinds)
    add_engine(parser)
    add_questions(parser)
    parser.add_argument("--jsonl", type=Path, metavar="FILE", help="a line for each frame; - is standard output")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="a row for each instrument in each frame")
    parser.add_argument("-o", "--output", type=Path, metavar="VIDEO", help="H.264 with the answers drawn on it")
    add_overwrite(parser)
    parser.add_argument("--start", type=seconds, metavar="TIME", help="as a player shows it: 90, 1:30 or 1:02:30.5")
    parser.add_argument("--end", type=seconds, metavar="TIME", help="the first time that is left out")
    parser.add_argument("--realtime", action="store_true", help="play a recording as if it were live")
    parser.add_argument("--fps", type=frame_rate, metavar="RATE", help="frames a second of a folder")
    add_video_options(parser)
    parser.add_argument(
        "--mask",
        action="append",
        default=[],
        metavar="L,T,R,B",
        help="also black out this part of the video, in pixels or like 0,0,100%%,8%%; may be repeated",
    )
    parser.add_argument("--keep-not-surgery", action="store_true", help="do not black out such frames in the video")
    parser.add_argument("--keep-all", action="store_true", help="black out nothing: text, panels and faces stay")
    add_track(parser)


def seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(:[0-5]?[0-9]){0,2}(\.[0-9]*)?|\.[0-9]+", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a time like 90, 1:30 or 1:02:30.5")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def frame_rate(text: str) -> Fraction:
    if not re.fullmatch(r"[0-9.]+|[0-9]+/[1-9][0-9]*", text) or not 0.001 <= Fraction(text) <= 1000:
        raise ArgumentTypeError(f"{text!r} is not a rate like 25 or 30000/1001, up to 1000")
    return Fraction(text).limit_denominator(100_000)


def run(args: Namespace) -> None:
    from vqla.apps.stream import Destinations, StreamPipeline
    from vqla.video import FolderReader, LiveSource, open_source
    from vqla.video.blanking import Mask, Privacy
    from vqla.video.live.feeds import Replay
    from vqla.video.sources import is_stored, source_path

    lines = args.jsonl or (None if args.output or args.csv else STANDARD_OUTPUT)
    privacy = Privacy(tuple(map(Mask.parse, args.mask)), args.keep_not_surgery, args.keep_all)
    destinations = Destinations(lines, args.output, privacy=privacy, table=args.csv)
    path, clip = source_path(args.source), args.start is not None or args.end is not None
    with ExitStack() as stack:
        source = open_source(
            args.source, realtime=args.realtime and not is_stored(args.source), rate=args.fps, track=args.track
        )
        stack.callback(source.close)
        inputs = source.paths if isinstance(source, FolderReader) and args.overwrite else [path] if path else []
        destinations.check([*inputs, bundled.resolve(args.model, bundled.INT8)], args.overwrite)
        if clip and isinstance(source, LiveSource):
            raise VqlaError(f"{source.name}: is not a file, so it has no --start or --end; leave them out")
        span = () if isinstance(source, LiveSource) else _span(source, args.start, args.end)
        engine = open_engine(args)
        if args.csv and not engine.model.description.detector:
            raise VqlaError("this model lists no instruments, so --csv would be empty; use --jsonl")
        if args.csv == lines == STANDARD_OUTPUT:
            raise VqlaError("--csv and --jsonl cannot both go to standard output; name a file for one")
        stream = StreamPipeline(
            VideoSession(open_session(engine, args), smooth=args.smooth, stereo=args.stereo or source.stated_stereo()),
            destinations,
        )
        stream.cuts = [-math.inf] if args.start else []
        interrupt = DeferredInterrupt(stream.stop)
        stream.around_blocking_write = interrupt.allowed
        if isinstance(source, LiveSource) or args.realtime:
            stack.pop_all()  # the thread that reads the source closes it
            try:
                with interrupt:
                    stream.live(source if isinstance(source, LiveSource) else LiveSource(Replay(source, *span)))
            except KeyboardInterrupt:  # the usual end of a live stream
                print(_tally(stream, engine, live=True), file=sys.stderr)
                sys.exit(INTERRUPTED)
        else:
            with interrupt:
                stream.recording(source, *span, engine=engine)
        print(_tally(stream, engine, live=isinstance(source, LiveSource) or args.realtime), file=sys.stderr)
        if not isinstance(source, LiveSource) and source.damage and source.damage[-1].cut_off:
            raise VqlaError(f"{source.name}: {source.damage[-1]}; copy it again")


def _span(source: "Reader", start: float | None, end: float | None) -> tuple[float | None, ...]:
    """From a player's times to the recording's own."""
    if end is not None and end <= (start or 0):
        raise VqlaError("--end is not after the start; give the time at which to stop, not a length")
    if start and source.duration_s and start >= source.duration_s:
        raise VqlaError(f"{source.name}: is only {source.duration_s:.1f} s long; choose an earlier --start")
    return tuple(None if time is None else source.start_s + time for time in (start, end))


def _tally(stream: "StreamPipeline", engine: Engine, live: bool) -> str:
    return f"Answered {stream.summary} with {engine.backend}{f', and dropped {stream.dropped}' if live else ''}."
