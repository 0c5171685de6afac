"""The options that commands share."""

from argparse import ArgumentParser, Namespace

from vqla.engine import Engine, Session
from vqla.model.results import Result
from vqla.tracking.video_session import STEREO_LAYOUTS


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("-m", "--model", required=True, metavar="M", help="robotic, laparoscopic or a model file")


def add_tools(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tools", action="append", metavar="NAMES", help="the only tools in use, such as cadiere,scissors"
    )


def add_engine(parser: ArgumentParser) -> None:
    add_model(parser)
    add_tools(parser)
    parser.add_argument("--backend", metavar="NAME", help="one that `vqla info` lists (default: the fastest)")
    parser.add_argument("--threads", type=int, metavar="N", help="the most cores that inference may use")


def add_questions(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-q", "--question", action="append", metavar="TEXT", help="may be repeated (default: all of the model's)"
    )


def add_stereo(parser: ArgumentParser) -> None:
    parser.add_argument("--stereo", choices=STEREO_LAYOUTS, help="answer about the left or top view")


def add_video_options(parser: ArgumentParser) -> None:
    add_stereo(parser)
    parser.add_argument("--no-smooth", dest="smooth", action="store_false", help="give each frame's own answers")


def add_track(parser: ArgumentParser) -> None:
    parser.add_argument("--track", type=int, metavar="N", help="of a file with several video tracks, from 1")


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing outputs")


def open_engine(args: Namespace) -> Engine:
    return Engine(args.model, backend=args.backend, threads=args.threads)


def open_session(engine: Engine, args: Namespace) -> Session:
    return engine.session(args.question, tools=args.tools)


def format_result(result: Result, engine: Engine) -> str:
    if result.status == "other-surgery" and (detector := engine.model.description.detector):
        return f"  {result.status}: {detector.other_surgery_hint}"
    if result.status != "ok":
        return f"  {result.status}: there is nothing to answer about"
    question_width = max(len(answer.question) for answer in result.answers)
    answer_width = max(len(answer.answer) for answer in result.answers)
    answers = [
        f"  {answer.question:{question_width}}  {answer.answer:{answer_width}}  {answer.confidence:4.0%}"
        + (f"  box {list(map(round, answer.box_xyxy))}" if answer.box_xyxy else "")
        for answer in result.answers
    ]
    tools = [
        f"  In view: {tool.name}  {tool.confidence:.0%}  box {list(map(round, tool.box_xyxy))}"
        f"  tip {list(map(round, tool.tip_xy))}"
        for tool in result.tools or ()
    ]
    return "\n".join(answers + tools)
