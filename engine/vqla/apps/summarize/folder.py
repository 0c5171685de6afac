"""The output folder. It keeps a record of each recording, from which the tables are put together."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any, Self

from vqla._util.files import atomic_path, check_output, file_version, sole_writer
from vqla.apps.summarize.identity import fingerprint
from vqla.errors import VqlaError
from vqla.model.metadata import check_format_version
from vqla.timeline.motion import MOTION_COLUMNS
from vqla.timeline.tables import INTERVAL_COLUMNS, TOTAL_COLUMNS, Row, write_csv

FORMAT_VERSION = 2
RECORDS = ".summaries"
TABLES = {"intervals": INTERVAL_COLUMNS, "totals": TOTAL_COLUMNS, "motion": MOTION_COLUMNS}


@dataclass
class Record:
    file: str  # its own, among the records
    path: str  # resolved, where it was summarized
    name: str  # in the tables
    chart: str
    version: list[int] = field(default_factory=list)  # the file's size and time, once it is summarized
    settings: dict[str, Any] = field(default_factory=dict)
    content: str = ""  # its fingerprint; version 1 has none

    def stored(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["file"]
        return {"format_version": FORMAT_VERSION, "picture": fields.pop("chart")} | fields

    @classmethod
    def from_stored(cls, fields: dict[str, Any], path: Path) -> Self:
        check_format_version(path, fields.pop("format_version", 1), FORMAT_VERSION)
        return cls(path.name, chart=fields.pop("picture"), **fields)


class SummaryFolder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._records_path = path, path / RECORDS
        if path.exists() and not path.is_dir():
            raise VqlaError(f"{path}: is a file; give a folder for the tables and charts")
        if path.exists() and not self._records_path.exists():  # so the tables, if any, are someone else's
            for table in (*TABLES, "skipped"):
                check_output(path / f"{table}.csv", [], overwrite)
        self._records_path.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """All else is done within this."""
        with sole_writer(self._records_path):
            records = list(self._stored_records())
            self._by_content = {record.content: record for record in records if record.content}
            self._by_size: defaultdict[int, list[Record]] = defaultdict(list)
            self._by_path: defaultdict[str, list[Record]] = defaultdict(list)
            for record in records:
                self._by_path[record.path].append(record)
                self._by_size[record.version[0] if record.version else -1].append(record)
            self._names = {record.name for record in records}
            self._charts = {record.chart.casefold() for record in records}
            yield

    def record(self, recording: Path) -> Record:
        """The one with its content, or else a new one whose names no other recording has."""
        path = str(recording.resolve())
        try:
            version = file_version(recording)
            if unchanged := next((it for it in self._by_path[path] if it.version == version and it.content), None):
                return unchanged
            content = fingerprint(recording, version[0]) if recording.is_file() and version[0] else ""
        except OSError:  # reading it will say what is wrong
            version, content = [], ""
        record = self._by_content.get(content) or self._earlier(recording, path, version) or self._new(recording, path)
        if content:
            if record.version[:1] != version[:1]:
                record.version = []  # it has grown, and is to be done again
            elif not record.content:
                record.content = content
                self.save(record, {table: self._rows(record, table) for table in TABLES}, None)
            record.content, self._by_content[content] = content, record
        return record

    def is_finished(self, record: Record) -> bool:
        return bool(record.version) and (self.path / record.chart).exists()

    def _earlier(self, recording: Path, path: str, version: list[int]) -> Record | None:
        """Of a failure at that path, of the file before it grew, or from version 1, which knew only its size."""
        for record in self._by_path[path]:
            size = record.version[0] if record.version else 0
            if not size or (version and size < version[0] and fingerprint(recording, size) == record.content):
                return record
        alike = (it for it in self._by_size[version[0]] if not it.content) if version else ()
        return next((it for it in alike if it.version == version or Path(it.path).name == recording.name), None)

    def _new(self, recording: Path, path: str) -> Record:
        names = chain([str(recording)], (f"{recording} ({number})" for number in count(2)))
        name = next(it for it in names if it not in self._names)
        stem = recording.stem.encode(errors="replace")[:200].decode(errors="ignore")
        charts = (f"{stem}{f'-{number}' if number > 1 else ''}.png" for number in count(1))
        chart = next(it for it in charts if it.casefold() not in self._charts and not (self.path / it).exists())
        self._names.add(name)
        self._charts.add(chart.casefold())
        return Record(f"{hashlib.sha256(os.fsencode(f'{path} {name}')).hexdigest()[:32]}.jsonl", path, name, chart)

    def save(self, record: Record, tables: Mapping[str, Iterable[Row]], chart: bytes | None) -> None:
        """The record is one line, and its rows are another, so that a start reads only the first."""
        with atomic_path(self._file_of(record)) as scratch:
            rows = {table: list(own) for table, own in tables.items()}
            scratch.write_text(f"{json.dumps(record.stored())}\n{json.dumps(rows)}\n")
        if chart:
            with atomic_path(self.path / record.chart) as scratch:
                scratch.write_bytes(chart)

    def write_tables(self, skipped: Sequence[Row]) -> None:
        """Of every recording that was ever summarized into this folder, and of the files that this run left out."""
        records = sorted(self._stored_records(), key=lambda record: record.name)
        for table, columns in TABLES.items():
            self._write(table, columns, (row for record in records for row in self._rows(record, table)))
        self._write("skipped", ("file", "reason"), skipped)

    def _write(self, table: str, columns: Row, rows: Iterable[Row]) -> None:
        with (
            atomic_path(self.path / f"{table}.csv") as scratch,
            scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            write_csv(file, columns, rows)

    def _file_of(self, record: Record) -> Path:
        return self._records_path / record.file

    def _rows(self, record: Record, table: str) -> list[Row]:
        """Version 1 has no motion, and no confidences."""
        rows = _read_line(self._file_of(record), 1).get(table, [])
        return [row + [""] * (len(TABLES[table]) - len(row)) for row in rows]

    def _stored_records(self) -> Iterator[Record]:
        return (Record.from_stored(_read_line(path, 0), path) for path in self._records_path.glob("*.jsonl"))


def _read_line(path: Path, number: int) -> Any:
    with path.open("rb") as file:
        lines = [file.readline() for _ in range(number + 1)]
    try:
        return json.loads(lines[number])
    except ValueError:
        raise VqlaError(f"{path}: is damaged; delete it, and its recording will be summarized again") from None
