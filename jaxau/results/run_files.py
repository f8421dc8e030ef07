"""The files of one recording, and its rows in the tables of all."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxau.io.elan import eaf_bytes
from jaxau.io.files import csv_bytes, safe_name
from jaxau.io.folder import OutputFolder
from jaxau.io.manifest import Source
from jaxau.io.tables import stem
from jaxau.io.video import is_video
from jaxau.results.analysis import Analysis
from jaxau.results.review import write_review
from jaxau.results.run_records import Record, Row, relative
from jaxau.results.study_columns import with_columns
from jaxau.results.timeline import timeline_png

_FRAMES = ".frames.csv"
_MEDIA = (".mp4", ".mov", ".avi", ".mpg")


def _split_face(analysis: Analysis, several: bool) -> tuple[str, int | None]:
    """An analysis's name without the .faceN that tells it from others of its source, and that N."""
    match = re.fullmatch(r"(.*)\.face(\d+)", name := analysis.recording.name)
    return (match[1], int(match[2])) if match and (several or name != analysis.source.name) else (name, None)


def _spellings(source: Source) -> Iterator[str]:
    """Names to try, in case another recording's results have the first."""
    yield source.name
    if not source.name.endswith(source.part):
        yield source.name + source.part
    longer = f"{source.path.absolute().parent.name}_{source.name}"
    yield longer
    yield from (f"{longer}_{number}" for number in itertools.count(2))


def _free_names(folder: OutputFolder, analyses: Sequence[Analysis], owners: set[str]) -> tuple[str, list[str]]:
    """A name for the source and one for each analysis, which only these owners' files have."""
    source = analyses[0].source
    parts = [_split_face(analysis, len(analyses) > 1) for analysis in analyses]

    def names(base: str) -> list[str]:
        prefix = base.removesuffix(source.name)
        return [
            safe_name(base if name in (source.name, stem(source.path)) else prefix + name)
            + ("" if face is None else f".face{face}")
            for name, face in parts
        ]

    def is_free(base: str) -> bool:
        files = [f"{safe_name(base)}.eaf", *(name + _FRAMES for name in names(base))]
        return all(folder.owner(file) in {None, *owners} and not folder.has_other_case(file) for file in files)

    base = next(filter(is_free, _spellings(source)))
    return safe_name(base), names(base)


def _media(source: Source) -> Path | None:
    """The video for ELAN to show: the recording, or one of a table's name beside it."""
    if source.is_table:
        beside = (source.path.parent / safe_name((source.input or stem(source.path)) + suffix) for suffix in _MEDIA)
        return next(filter(Path.exists, beside), None)
    return source.path if is_video(source.path) else None


def _labels(analysis: Analysis) -> dict[str, np.ndarray]:
    return {f"{au}_{task}": found.values for (au, task), found in analysis.predictions.items()}


def _labels_hash(analyses: Sequence[Analysis]) -> str:
    found = hashlib.sha256()
    for column, values in (item for analysis in analyses for item in _labels(analysis).items()):
        found.update(column.encode() + np.floor(np.nan_to_num(values, nan=-1) + 0.5).astype(np.int8).tobytes())
    return found.hexdigest()


def _rows(table: pd.DataFrame) -> list[Row]:
    return json.loads(table.to_json(orient="records", double_precision=4))


def _doubt(analysis: Analysis) -> float | None:
    """The share of its frame labels that the models expect to be wrong."""
    wrong = [
        1 - found.probabilities[np.isfinite(found.values)].max(1)
        for (_, task), found in analysis.predictions.items()
        if task == "phase" and found.probabilities is not None
    ]
    return round(float(np.concatenate(wrong).mean()), 5) if any(map(len, wrong)) else None


def _manifest_row(source: Source, folder: Path, name: str, face: int | None, labels: str) -> Row:
    """The source as `read_manifest` reads it back. The faces of one recording are different subjects."""
    subject = source.subject or name
    row: Row = {
        "recording": source.path,
        "subject": f"{source.subject}.face{face}" if source.subject and face is not None else subject,
        "labels": labels,
        "frames_file": name + _FRAMES,
        "face": source.face if face is None and source.face != "all" else face,
        "neutral": "{:f}-{:f}".format(*source.neutral) if isinstance(source.neutral, tuple) else source.neutral,
        "landmarks": source.landmarks if isinstance(source.landmarks, Path) else None,
        "rotate": source.rotate or None,
        **{field: getattr(source, field) for field in ("fps", "start", "end", "input")},
    }
    row = {column: relative(v, folder) if isinstance(v, Path) else v for column, v in row.items() if v is not None}
    return row | {column: value for column, value in source.columns.items() if column not in row}


def _person(analysis: Analysis, row: Row) -> Row:
    """What the tables and the report need of one analysis."""
    source, recording = analysis.source, analysis.recording
    subject = {"subject": row["subject"]}
    carried = subject if source.subject else {}
    return {
        "name": recording.name,
        "manifest": row,
        "events": _rows(with_columns(analysis.events, carried | source.carried)),
        "event_columns": list(with_columns(analysis.events[:0], carried | source.carried)),
        "summary": _rows(with_columns(analysis.summary, subject | source.carried)),
        "face_share": float(recording.face.mean()),
        "doubt": _doubt(analysis),
    }


def write_results(
    folder: OutputFolder, analyses: Sequence[Analysis], record: Record, replaced: Sequence[Record], review: bool
) -> list[Analysis]:
    """Write all files of one source's analyses, with their record, and delete the files of the `replaced` records.

    Gives the analyses under the names that their files have.
    """
    source, owners = analyses[0].source, {record.id, *(old.id for old in replaced)}
    faces = [_split_face(analysis, len(analyses) > 1)[1] for analysis in analyses]
    while True:  # drawing takes long, so it is done unlocked, and again if another run takes the names meanwhile
        with folder.locked():
            base, names = chosen = _free_names(folder, analyses, owners)
        named = [dataclasses.replace(a, recording=a.recording.replace(name=n)) for a, n in zip(analyses, names)]
        files: dict[str, bytes | Path] = {}
        hashes, people = dict[str, str](), []
        with contextlib.ExitStack() as scratch:
            for analysis, name, face in zip(named, names, faces):
                labels = name + _FRAMES
                if (time := analysis.recording.time) is not None:
                    labels = f"{name}.eaf"
                    files[labels] = eaf_bytes(_labels(analysis), time, folder.path, _media(source))
                    hashes[labels] = _labels_hash([analysis])
                people.append(_person(analysis, row := _manifest_row(source, folder.path, name, face, labels)))
                carried = ({"subject": row["subject"]} if source.subject else {}) | source.carried
                files[name + _FRAMES] = frames = csv_bytes(with_columns(analysis.frames, carried))
                hashes[name + _FRAMES] = hashlib.sha256(frames).hexdigest()
                files[f"{name}.png"] = timeline_png(analysis)
                if review and not source.is_table:
                    files[f"{name}.review.mp4"] = video = scratch.enter_context(folder.scratch())
                    write_review(video, analysis)
            new = dataclasses.replace(record, name=base, files=dict.fromkeys(files, "") | hashes, people=people)
            with folder.locked():
                if _free_names(folder, analyses, owners) == chosen:
                    _commit(folder, files, new, replaced)
                    return named


def _commit(
    folder: OutputFolder, files: Mapping[str, bytes | Path], record: Record, replaced: Sequence[Record]
) -> None:
    earlier = {name: written for old in replaced for name, written in old.files.items()}
    # A corrected file stays, where the predictions that it corrects are still the same.
    kept = {n for n in files if record.files[n] and earlier.get(n) == record.files[n] and not folder.is_replaceable(n)}
    owners = {old.id for old in replaced}
    stale = [name for name in earlier if name not in files and folder.owner(name) in owners]
    written = {name: content for name, content in files.items() if name not in kept}
    folder.commit(written | {record.file: record.encoded()}, record.id, [*stale, *(old.file for old in replaced)])
