"""The files about all recordings of an output folder, rebuilt from its records."""

import contextlib
import itertools
import json
import os
import time
import warnings
from collections.abc import Iterable, Sequence

import pandas as pd
from natsort import natsorted

from jaxau.io.files import csv_bytes
from jaxau.io.folder import OutputFolder
from jaxau.io.sheet import read_sheet
from jaxau.results import report, run_info
from jaxau.results.run_records import Record, Records, Row

POOLED = {"events.csv": "events", "summary.csv": "summary"}
_MANIFEST = ("recording", "subject", "labels", "frames_file", "input", "face", "start", "end", "neutral")
_OWNER = "tables"
_SHARE_OF_TIME = 0.03  # the most that a run spends on keeping the tables current


def _table(rows: Sequence[Row], columns: Iterable[str] = ()) -> pd.DataFrame:
    """Rows that may have different columns, each value as it is."""
    names = dict.fromkeys(itertools.chain(columns, *dict.fromkeys(map(tuple, rows))))
    return pd.DataFrame([[row.get(name) for name in names] for row in rows], columns=list(names), dtype=object)


def _photos(records: Sequence[Record]) -> pd.DataFrame:
    """Every photo's row. Where photos in different places share a name, `source` says which is which."""
    places = {(row["photo"], record.origin["relative"]) for record in records for row in record.photos}
    shared = len({photo for photo, _ in places}) < len(places)
    return _table([row | ({"source": r.origin["relative"]} if shared else {}) for r in records for row in r.photos])


def coding_order(people: Sequence[Row]) -> pd.DataFrame:
    """Recordings from the most doubtful down, but each subject's first before anyone's second."""
    rows = [
        {"recording": p["name"], "subject": p["manifest"]["subject"], "labels": p["manifest"]["labels"]}
        | {"doubt": p["doubt"]}
        for p in people
        if p["doubt"] is not None
    ]
    table = pd.DataFrame(rows, columns=["recording", "subject", "labels", "doubt"])
    table = table.sort_values("doubt", ascending=False, kind="stable")
    table = table.iloc[table.groupby("subject").cumcount().to_numpy().argsort(kind="stable")]
    return table.assign(rank=range(1, len(table) + 1))[["rank", *table]]


class Tables:
    """Keeps the tables of a folder true to the results in it, whichever run wrote those."""

    def __init__(self, folder: OutputFolder, records: Records) -> None:
        self.folder, self.records, self._due = folder, records, 0.0
        with folder.locked():
            for name in POOLED:
                folder.check(name)

    def _unrecorded(self, name: str, present: set[str], records: Sequence[Record]) -> list[Row]:
        """The table's rows for results that have no record, such as those of an earlier release."""
        others = {file.removesuffix(".frames.csv") for file in present if file.endswith(".frames.csv")}
        others -= {person["name"] for record in records for person in record.people}
        if not others or name not in present:
            return []
        sheet = read_sheet(self.folder.path / name, text=True)
        rows = pd.DataFrame({column: sheet.text(column) for column in sheet.columns})
        return rows[rows.recording.isin(others)].to_dict("records")

    def _unused(self, name: str, last: bool) -> str:
        """The name, or NAME.new-1 and so on if the user has a file of that name, or has edited it."""
        stem, suffix = os.path.splitext(name)
        others = (f"{stem}.new-{number}{suffix}" for number in itertools.count(1))
        free = next(filter(self.folder.is_replaceable, itertools.chain([name], others)))
        if free != name and last:
            warnings.warn(f"{self.folder.path / name} is yours, and stays. jaxau's is {free}.", stacklevel=2)
        return free

    def _pooled(self, records: Sequence[Record], people: Sequence[Row], present: set[str]) -> dict[str, bytes]:
        """The events and the summary, unless the folder has nothing but photos."""
        rows = {
            name: self._unrecorded(name, present, records) + [row for person in people for row in person[part]]
            for name, part in POOLED.items()
        }
        header = [column for record in records for person in record.people for column in person["event_columns"]]
        if not header and not any(rows.values()):
            return {}
        columns = {"events.csv": header, "summary.csv": ["recording"]}
        return {name: csv_bytes(_table(rows[name], columns[name])) for name in POOLED}

    def _report(self, shown: Sequence[tuple[Row, Record]], methods: str) -> bytes:
        pictures: dict[str, Row] = {}
        for file in {record.pictures_file for _, record in shown if record.pictures_file in record.files}:
            with contextlib.suppress(OSError, ValueError):
                pictures |= json.loads((self.folder.path / file).read_bytes())
        return report.page(shown, pictures, methods)

    def _further(self, records: Sequence[Record], shown: Sequence[tuple[Row, Record]], last: bool) -> dict[str, bytes]:
        """The files that give way to a user's of the same name. The report is made only the `last` time."""
        people = [person for person, _ in shown]
        names, rows = {person["name"] for person in people}, [person["manifest"] for person in people]
        tables = {
            "manifest.csv": _table(rows, (name for name in _MANIFEST if any(name in row for row in rows))),
            "code_next.csv": coding_order(people),
            "pairs.csv": _table([p for r in records for p in r.pairs if {p["recording"], p["partner"]} <= names]),
            "photos.csv": _photos(records),
        }
        files = {name: csv_bytes(table, for_excel=True) for name, table in tables.items() if len(table)}
        files["run.json"] = run_info.run_json(records)
        if people:
            methods = run_info.methods([record for _, record in shown], people)
            files["methods.txt"] = methods.encode(errors="replace")
            files |= {"report.html": self._report(shown, methods)} if last else {}
        return files

    def write(self, last: bool = True) -> None:
        """Rebuild the tables. Unless it is the `last` time, only if that takes little of the run's time."""
        began = time.monotonic()
        if began < self._due and not last:
            return
        with self.folder.locked():
            present = set(os.listdir(self.folder.path))
            if not (records := natsorted(self.records.all(), key=lambda record: record.name)):
                return
            shown = [(p, r) for r in records for p in r.people if p["manifest"]["frames_file"] in present]
            files = self._pooled(records, [person for person, _ in shown], present)
            files |= {self._unused(name, last): file for name, file in self._further(records, shown, last).items()}
            self.folder.replace_all(files, _OWNER)
        self._due = began + (time.monotonic() - began) / _SHARE_OF_TIME
