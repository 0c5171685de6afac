"""Make one table of when each tool is in view and of the phases, for any number of recordings."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from vqla._util.files import check_input
from vqla._util.threads import usable_cores
from vqla.cli.options import add_model, add_overwrite, add_stereo, add_tools, add_track
from vqla.engine import Engine
from vqla.errors import VqlaError
from vqla.model import bundled

if TYPE_CHECKING:
    from vqla.apps.summarize.workers import Workers

RATES = (0.1, 60)
TLS_OPTIONS = {"--tls-ca-file": "tls_ca_file", "--tls-cert": "tls_client_cert", "--tls-key": "tls_client_key"}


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
    cluster = parser.add_argument_group("a Dask cluster, whose workers see the recordings at the same paths")
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="such as tls://head:8786")
    for option, name in TLS_OPTIONS.items():
        cluster.add_argument(option, dest=name, type=Path, metavar="FILE", help="as for `dask worker`")


def run(args: Namespace) -> None:
    from vqla.apps.summarize.folder import SummaryFolder
    from vqla.apps.summarize.scanner import Scanner, ScanOptions
    from vqla.apps.summarize.summarizer import find_recordings, summarize
    from vqla.timeline.scan import SAMPLES_PER_SECOND

    rate = SAMPLES_PER_SECOND if args.rate is None else args.rate
    if not RATES[0] <= rate <= RATES[1]:
        raise VqlaError(f"--rate is {rate:g}; it must be from {RATES[0]} to {RATES[1]}")
    if args.jobs is not None and args.jobs < 1:
        raise VqlaError(f"--jobs is {args.jobs}; it must be 1 or more")
    files = find_recordings(args.recordings)
    if len(files.recordings) == 1:
        check_input(files.recordings[0])
    workers, options = (
        _workers(args),
        ScanOptions(rate, args.stereo, args.tools and tuple(args.tools), args.doubtful, args.track),
    )
    scanner = Scanner(Engine(args.model, backend=args.backend, threads=1), options)
    outcome = summarize(scanner, files, SummaryFolder(args.output, args.overwrite), workers, args.overwrite)
    report = f"{outcome.summarized} summarized, {outcome.skipped} already done; the tables are in {args.output}"
    if outcome.failed:
        raise VqlaError(f"{outcome.failed} failed, as said above; {report}")
    print(f"{report}.", file=sys.stderr)


def _workers(args: Namespace) -> "Workers":
    from vqla.apps.summarize.workers import dask_cluster, local_cores

    tls = {name: path for name in TLS_OPTIONS.values() if (path := getattr(args, name))}
    if not args.scheduler:
        if tls:
            raise VqlaError("the TLS options are for a cluster; add --scheduler")
        return partial(local_cores, jobs=args.jobs or usable_cores())
    if args.jobs:
        raise VqlaError("on a cluster, the workers' threads decide how many run at once; leave out --jobs")
    if not find_spec("distributed"):
        raise VqlaError("--scheduler needs Dask; run `pip install '.[cluster]'` in vqla's folder")
    for path in tls.values():
        check_input(path)
    is_bundled = args.model in (*bundled.SURGICAL_MODELS, bundled.DEMO_MODEL)
    return partial(
        dask_cluster,
        address=args.scheduler,
        model=args.model if is_bundled else str(Path(args.model).absolute()),
        tls=tls,
    )
