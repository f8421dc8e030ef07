"""The files about all recordings of an output folder, rebuilt from its records."""

import itertools
import os
import time
import warnings
from collections.abc import Iterable, Sequence

import pandas as pd
from natsort import natsorted

from jaxau.io.files import csv_bytes
from jaxau.io.folder import OutputFolder
from jaxau.io.sheet import read_sheet
from jaxau.results.run_records import Record, Records, Row

POOLED = {"events.csv": "events", "summary.csv": "summary"}
_OWNER = "tables"
_SHARE_OF_TIME = 0.03  # the most that a run spends on keeping the tables current


def _table(rows: Sequence[Row], columns: Iterable[str] = ()) -> pd.DataFrame:
    """Rows that may have different columns, each value as it is."""
    names = dict.fromkeys(itertools.chain(columns, *dict.fromkeys(map(tuple, rows))))
    return pd.DataFrame([[row.get(name) for name in names] for row in rows], columns=list(names), dtype=object)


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

    def write(self, last: bool = True) -> None:
        """Rebuild the tables. Unless it is the `last` time, only if that takes little of the run's time."""
        began = time.monotonic()
        if began < self._due and not last:
            return
        with self.folder.locked():
            present = set(os.listdir(self.folder.path))
            records = natsorted(self.records.all(), key=lambda record: record.name)
            people = [p for record in records for p in record.people if p["manifest"]["frames_file"] in present]
            if not records:
                return
            files = {}
            for name, part in POOLED.items():
                rows = self._unrecorded(name, present, records) + [row for p in people for row in p[part]]
                header = [c for record in records for p in record.people for c in p["event_columns"]]
                files[name] = csv_bytes(_table(rows, header if part == "events" else ["recording"]))
            manifest = _table([person["manifest"] for person in people], ["recording", "subject", "labels"])
            further = {
                "manifest.csv": csv_bytes(manifest, for_excel=True),
                "code_next.csv": csv_bytes(coding_order(people), for_excel=True),
            }
            files |= {self._unused(name, last): content for name, content in further.items()}
            self.folder.replace_all(files, _OWNER)
        self._due = began + (time.monotonic() - began) / _SHARE_OF_TIME
