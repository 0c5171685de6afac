"""Answer about still images, or about when things happen in recordings."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from vqla._util.files import check_input, check_output
from vqla.apps.pool import SessionPool
from vqla.cli.options import (
    add_engine,
    add_overwrite,
    add_questions,
    add_stereo,
    add_track,
    format_result,
    open_engine,
    open_session,
)
from vqla.engine import Engine
from vqla.errors import VqlaError
from vqla.imaging.images import is_image, read_image


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", type=Path, metavar="FILE", help="images, or recordings")
    add_engine(parser)
    add_questions(parser)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each file")
    parser.add_argument("-o", "--output", type=Path, metavar="VIDEO", help="a recording's stretches that were found")
    parser.add_argument(
        "--timeline", type=Path, metavar="FILE", help="keep a recording's scan there, for later questions"
    )
    add_overwrite(parser)
    add_stereo(parser)
    add_track(parser)


def run(args: Namespace) -> None:
    for path in args.sources:
        check_input(path)
    engine, are_images = open_engine(args), is_image(args.sources[0])
    if (args.output or args.timeline) and (are_images or args.sources[1:]):
        raise VqlaError("--output and --timeline are for one recording; give just that")
    if are_images and (args.stereo or args.track):
        raise VqlaError("--stereo and --track are for recordings; leave them out")
    (_about_images if are_images else _about_recordings)(engine, args)
    print(f"Answered with {engine.backend}.", file=sys.stderr)


def _about_images(engine: Engine, args: Namespace) -> None:
    pool = SessionPool.for_frames(engine, open_session(engine, args), len(args.sources))
    with closing(pool.map(lambda session, path: session.answer(read_image(path)), args.sources)) as results:
        for number, (path, result) in enumerate(zip(args.sources, results, strict=True)):
            print(
                result.to_json(number, None, source=str(path))
                if args.json
                else f"{path}\n{format_result(result, engine)}"
            )


def _about_recordings(engine: Engine, args: Namespace) -> None:
    from vqla.apps.ask_recording import Asking, questions_over_time
    from vqla.apps.stream import Destinations
    from vqla.timeline.over_time import answer_over_time, joined

    if not args.question:
        raise VqlaError(
            f'{args.sources[0]}: is no image; add a question such as -q "which tools were used?", or use `vqla stream`'
        )
    questions, clips = questions_over_time(args.question, engine), Destinations(video=args.output)
    clips.check([*args.sources, engine.model.path, *filter(None, [args.timeline])], args.overwrite)
    if args.timeline and not args.timeline.is_file():
        check_output(args.timeline, args.sources, overwrite=False)
    asking = Asking(engine, args.tools, args.stereo, args.track)
    for path in args.sources:
        lanes = asking.lanes(path, args.timeline)
        answers = [answer_over_time(question, lanes) for question in questions]
        lines = [str(path), *(f"  {it.question}  {it.answer}" for it in answers)]
        print(
            json.dumps({"source": str(path), "answers": answers}, default=vars) if args.json else "\n".join(lines),
            flush=True,
        )
        if args.output and (spans := joined(span for answer in answers for span in answer.intervals_s)):
            asking.write_stretches(path, spans, clips)
        elif args.output:
            print(f"Nothing was found, so {args.output} is not written.", file=sys.stderr)
    for question in (it for it in questions if not it.reliable):
        print(f"On new operations, answers to {question.text!r} were no better than a blind guess.", file=sys.stderr)
