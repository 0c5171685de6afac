"""The output folder. It keeps a record of each recording, from which the two tables are put together."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self

from PIL import Image

from vqla._util.files import atomic_path, check_output
from vqla.errors import VqlaError
from vqla.model.metadata import check_format_version
from vqla.timeline.tables import INTERVAL_COLUMNS, TOTAL_COLUMNS, Row, write_csv

FORMAT_VERSION = 1
RECORDS = ".summaries"
TABLES = {"intervals": INTERVAL_COLUMNS, "totals": TOTAL_COLUMNS}


@dataclass
class Record:
    path: str  # resolved
    name: str  # in the tables
    chart: str
    version: list[int] = field(default_factory=list)  # the file's size and time, once it is summarized
    settings: dict[str, Any] = field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        fields = asdict(self)
        return {"format_version": FORMAT_VERSION, "picture": fields.pop("chart")} | fields

    @classmethod
    def from_stored(cls, fields: dict[str, Any], path: Path) -> Self:
        check_format_version(path, fields.pop("format_version", 1), FORMAT_VERSION)
        return cls(chart=fields.pop("picture"), **fields)


class SummaryFolder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._records_path = path, path / RECORDS
        if path.exists() and not path.is_dir():
            raise VqlaError(f"{path}: is a file; give a folder for the tables and charts")
        if path.exists() and not self._records_path.exists():  # so the tables, if any, are someone else's
            for table in TABLES:
                check_output(path / f"{table}.csv", [], overwrite)
        self._records_path.mkdir(parents=True, exist_ok=True)
        self._records = {record.path: record for record in self._stored_records()}
        self._names = {record.name for record in self._records.values()}
        self._charts = {record.chart.casefold() for record in self._records.values()}

    def record(self, recording: Path) -> Record:
        """The one from an earlier run, or else a new one whose names no other recording has."""
        path = str(recording.resolve())
        if path not in self._records:
            name = str(recording) if str(recording) not in self._names else path
            stem = recording.stem.encode(errors="replace")[:200].decode(errors="ignore")
            charts = (f"{stem}{f'-{number}' if number > 1 else ''}.png" for number in count(1))
            chart = next(it for it in charts if it.casefold() not in self._charts and not (self.path / it).exists())
            self._records[path] = Record(path, name, chart)
            self._names.add(name)
            self._charts.add(chart.casefold())
        return self._records[path]

    def is_finished(self, record: Record) -> bool:
        try:
            return record.version == file_version(Path(record.path)) and (self.path / record.chart).exists()
        except OSError:  # reading it will say what is wrong
            return False

    def save(self, record: Record, intervals: Iterable[Row], totals: Iterable[Row], chart: Image.Image | None) -> None:
        """The record is one line, and its rows are another, so that a start reads only the first."""
        with atomic_path(self._file_of(record)) as scratch:
            rows = {"intervals": list(intervals), "totals": list(totals)}
            scratch.write_text(f"{json.dumps(record.stored())}\n{json.dumps(rows)}\n")
        if chart:
            with atomic_path(self.path / record.chart) as scratch:
                chart.save(scratch, compress_level=3)

    def write_tables(self) -> None:
        """Of every recording that was ever summarized into this folder."""
        records = sorted(self._stored_records(), key=lambda record: record.name)
        for table, columns in TABLES.items():
            with (
                atomic_path(self.path / f"{table}.csv") as scratch,
                scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
            ):
                write_csv(file, columns, (row for record in records for row in self._rows(record, table)))

    def _file_of(self, record: Record) -> Path:
        return self._records_path / f"{hashlib.sha256(os.fsencode(record.path)).hexdigest()[:32]}.jsonl"

    def _rows(self, record: Record, table: str) -> list[Row]:
        return _read_line(self._file_of(record), 1)[table]

    def _stored_records(self) -> Iterator[Record]:
        return (Record.from_stored(_read_line(path, 0), path) for path in self._records_path.glob("*.jsonl"))


def file_version(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _read_line(path: Path, number: int) -> Any:
    with path.open("rb") as file:
        lines = [file.readline() for _ in range(number + 1)]
    try:
        return json.loads(lines[number])
    except ValueError:
        raise VqlaError(f"{path}: is damaged; delete it, and its recording will be summarized again") from None
