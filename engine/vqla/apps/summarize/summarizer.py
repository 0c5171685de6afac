"""Summarizes recordings side by side. One that fails does not stop the others."""

import sys
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, as_completed
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from vqla._util.files import file_version
from vqla._util.text import first_line
from vqla.apps.summarize.folder import Record, SummaryFolder
from vqla.apps.summarize.scanner import Scanner, Summary, Task
from vqla.apps.summarize.workers import Workers
from vqla.errors import VqlaError
from vqla.timeline.tables import Row
from vqla.video.recorded.files import Contents, contents_of


class Outcome(NamedTuple):
    summarized: int
    skipped: int
    failed: int


def find_recordings(paths: Sequence[Path]) -> Contents:
    """Each file once, with a folder standing for those in it."""
    recordings: dict[Path, Path] = {}
    others: list[Path] = []
    for path in paths:
        inside = contents_of(path) if path.is_dir() else Contents([path], [])
        if not inside.recordings:
            raise VqlaError(f"{path}: holds no recordings; give a folder with video files")
        others += inside.others
        for recording in inside.recordings:
            recordings.setdefault(recording.resolve(), recording)
    return Contents(list(recordings.values()), others)


def summarize(scanner: Scanner, files: Contents, folder: SummaryFolder, workers: Workers, overwrite: bool) -> Outcome:
    """However it ends, the tables then hold every recording that was finished."""
    with folder.locked():
        records, skipped = _sorted_out(files, folder)
        settings, finished = _settings(scanner), {path for path, it in records.items() if folder.is_finished(it)}
        for record in () if overwrite else map(records.pop, sorted(finished)):
            if changed := [name for name, value in settings.items() if record.settings.get(name) != value]:
                raise VqlaError(
                    f"{folder.path}: has {record.name} summarized with another {changed[0]}; "
                    "choose another folder with -o, or add --overwrite"
                )
        try:
            failed = _work_through(
                {path: replace(it, settings=settings) for path, it in records.items()}, scanner, folder, workers
            )
        finally:
            folder.write_tables(skipped)
        return Outcome(len(records) - failed, 0 if overwrite else len(finished), failed)


def _sorted_out(files: Contents, folder: SummaryFolder) -> tuple[dict[Path, Record], list[Row]]:
    """The recordings, each once, and the other files with the reason."""
    own, records, firsts = folder.path.resolve(), {}, dict[str, Path]()
    skipped: list[Row] = [(str(it), "holds no video") for it in files.others if it.resolve().parent != own]
    for path in files.recordings:
        record = folder.record(path)
        if (first := firsts.setdefault(record.file, path)) == path:
            records[path] = record
        else:
            skipped.append((str(path), f"a copy of {first}"))
    if skipped:
        print(f"{len(skipped)} files are copies or hold no video; skipped.csv lists them.", file=sys.stderr)
    return records, skipped


def _settings(scanner: Scanner) -> dict[str, object]:
    model, options, tools = scanner.engine.model, scanner.options, scanner.session.tools
    return {
        "model": model.weights_sha256 or file_version(model.path),
        "--rate": options.per_second,
        "--stereo": options.stereo,
        "--tools": tools and sorted(tools),
        "--doubtful": options.doubtful or None,
        "--track": options.track,
    }


def _work_through(records: dict[Path, Record], scanner: Scanner, folder: SummaryFolder, workers: Workers) -> int:
    """The largest go first. Returns how many failed."""
    sizes = {path: path.stat().st_size if path.is_file() else 0 for path in records}
    counted, failed = dict.fromkeys(records, 0), 0
    with (
        tqdm(total=sum(sizes.values()), unit="B", unit_scale=True, leave=False, disable=None) as progress,
        workers(scanner, len(records)) as submit,
    ):

        def advance(path: Path, share: float) -> None:
            counted[path] += (step := min(sizes[path] - counted[path], round(share * sizes[path])))
            progress.update(step)

        pending = {
            submit(Task(path.absolute(), records[path].name, records[path].chart), partial(advance, path)): path
            for path in sorted(sizes, key=sizes.__getitem__, reverse=True)
        }
        for future in as_completed(pending):
            record, summary = records[path := pending.pop(future)], _result(future, records[path].name)
            # An earlier summary outlives a disk that is not plugged in.
            if summary.version or (path.exists() and not record.version):
                folder.save(
                    replace(record, path=str(path.resolve()), version=summary.version), summary.tables, summary.chart
                )
            failed += not summary.version
            advance(path, 1)
            tqdm.write(f"{record.name}: {summary.remark}", sys.stderr)
    return failed


def _result(future: Future[Summary], name: str) -> Summary:
    try:
        return future.result()
    except VqlaError as error:
        raise VqlaError(f"a worker is refused: {error}") from None
    except CancelledError:
        raise VqlaError("the scheduler has gone away; run this again to go on") from None
    except Exception as error:  # such as a recording that kills every worker that tries it
        reason = f"{type(error).__name__}: {first_line(error)}"
        return Summary([], {"totals": [(name, "recording", "failed", reason, "", "", "")]}, b"", reason)
