"""Make one table of when each tool is in view and of the phases, for any number of recordings."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from vqla._util.files import check_input
from vqla._util.threads import usable_cores
from vqla.cli.options import add_model, add_overwrite, add_stereo, add_tools, add_track
from vqla.engine import Engine
from vqla.errors import VqlaError

RATES = (0.1, 60)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING", help="a file, or a folder of them")
    add_model(parser)
    add_tools(parser)
    parser.add_argument(
        "--doubtful", action="store_true", help="also list actions and phases that are not to be trusted"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("summary"), metavar="FOLDER", help="default: summary")
    parser.add_argument("--rate", type=float, metavar="N", help="frames to look at in each second (default: 3)")
    add_stereo(parser)
    parser.add_argument("--backend", metavar="NAME", help="one that `vqla info` lists (default: the fastest)")
    parser.add_argument("--jobs", type=int, metavar="N", help="the most recordings at once (default: one a core)")
    add_track(parser)
    add_overwrite(parser)


def run(args: Namespace) -> None:
    from vqla.apps.summarize.folder import SummaryFolder
    from vqla.apps.summarize.summarizer import Summarizer, find_recordings
    from vqla.timeline.scan import SAMPLES_PER_SECOND

    rate = SAMPLES_PER_SECOND if args.rate is None else args.rate
    if not RATES[0] <= rate <= RATES[1]:
        raise VqlaError(f"--rate is {rate:g}; it must be from {RATES[0]} to {RATES[1]}")
    if args.jobs is not None and args.jobs < 1:
        raise VqlaError(f"--jobs is {args.jobs}; it must be 1 or more")
    files = find_recordings(args.recordings)
    if len(files.recordings) == 1:
        check_input(files.recordings[0])
    summarizer = Summarizer(
        Engine(args.model, backend=args.backend, threads=1), rate, args.stereo, args.tools, args.doubtful, args.track
    )
    outcome = summarizer.run(
        files, SummaryFolder(args.output, args.overwrite), args.jobs or usable_cores(), args.overwrite
    )
    report = f"{outcome.summarized} summarized, {outcome.skipped} already done; the tables are in {args.output}"
    if outcome.failed:
        raise VqlaError(f"{outcome.failed} failed, as said above; {report}")
    print(f"{report}.", file=sys.stderr)
