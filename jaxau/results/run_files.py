"""The files of one recording, and its rows in the tables of all."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxau.behaviours import SIDES
from jaxau.io.coding.study import with_labels
from jaxau.io.elan import eaf_bytes, people_eaf_bytes
from jaxau.io.files import csv_bytes, safe_name
from jaxau.io.folder import OutputFolder
from jaxau.io.manifest import FRAMES, Source
from jaxau.io.tables import stem
from jaxau.io.video import is_video
from jaxau.parallel import map_jobs
from jaxau.results import pairs, report_pictures
from jaxau.results.analysis import Analysis
from jaxau.results.events import frame_edges
from jaxau.results.review import write_review
from jaxau.results.run_records import Record, Row, relative
from jaxau.results.study_columns import with_columns
from jaxau.results.study_measures import frames_of
from jaxau.results.timeline import timeline_png

_MEDIA = (".mp4", ".mov", ".avi", ".mpg")
_BLOCK = 2**13  # frames


def _face_number(analysis: Analysis) -> int | None:
    """The N of NAME.faceN, where a source gave an analysis for each face."""
    match = re.fullmatch(re.escape(analysis.source.name) + r"\.face(\d+)", analysis.recording.name)
    return int(match[1]) if match else None


def _spellings(source: Source) -> Iterator[str]:
    """Names to try, in case another recording's results have the first."""
    yield source.name
    if not source.name.endswith(source.part):
        yield source.name + source.part
    longer = f"{source.path.absolute().parent.name}_{source.name}"
    yield longer
    yield from (f"{longer}_{number}" for number in itertools.count(2))


def _free_name(folder: OutputFolder, source: Source, endings: Sequence[str], owners: set[str]) -> str:
    """A name for the source that, with these endings, only these owners' files have."""

    def is_free(name: str) -> bool:
        files = [f"{name}.eaf", *(name + ending + FRAMES for ending in endings)]
        return all(folder.owner(file) in {None, *owners} for file in files) and not folder.has_other_case(files)

    return next(filter(is_free, map(safe_name, _spellings(source))))


def _media(source: Source) -> Path | None:
    """The video for ELAN to show: the recording, or one of a table's name beside it."""
    if source.is_table:
        beside = (source.path.parent / safe_name((source.input or stem(source.path)) + suffix) for suffix in _MEDIA)
        return next(filter(Path.exists, beside), None)
    return source.path if is_video(source.path) else None


def _labels(analysis: Analysis) -> dict[str, np.ndarray]:
    """The label columns for ELAN, with the side of each one-sided event."""
    labels = {f"{au}_{task}": found.values for (au, task), found in analysis.predictions.items()}
    events, time = analysis.events, np.asarray(analysis.recording.time)
    for au, side, start, end in zip(*(events[column].tolist() for column in ("au", "side", "start", "end"))):
        if side in SIDES[1:]:
            labels.setdefault(f"{au}_side", np.full(len(time), np.nan))[frames_of(time, start, end)] = SIDES.index(side)
    return labels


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
        1 - functools.reduce(np.maximum, found.probabilities.T)[np.isfinite(found.values)]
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
        "frames_file": name + FRAMES,
        "face": source.face if face is None and source.face != "all" else face,
        "neutral": "{:.10g}-{:.10g} s".format(*source.neutral) if isinstance(source.neutral, tuple) else source.neutral,
        "landmarks": source.landmarks if isinstance(source.landmarks, Path) else None,
        "rotate": source.rotate or None,
        **{field: getattr(source, field) for field in ("fps", "start", "end", "input")},
    }
    row = {column: relative(v, folder) if isinstance(v, Path) else v for column, v in row.items() if v is not None}
    return row | {column: value for column, value in source.columns.items() if column not in row}


def _person(analysis: Analysis, events: pd.DataFrame, row: Row) -> Row:
    """What the tables and the report need of one analysis."""
    source, recording, at = analysis.source, analysis.recording, analysis.rest_frame
    time = recording.time
    return {
        "name": recording.name,
        "manifest": row,
        "has_subject": bool(source.subject),
        "from_table": source.is_table,
        "is_tracked": bool(analysis.head),
        "frames": len(recording),
        "span": None if time is None else frame_edges(time)[[0, -1]].tolist(),
        "face_share": float(recording.face.mean()),
        "doubt": _doubt(analysis),
        "rest": {
            "frame": None if at is None else int(recording.frame[at]),
            "time": None if at is None or time is None else round(float(time[at]), 3),
            "levels": {au: round(float(v), 4) for au, v in analysis.rest.items() if np.isfinite(v)},
        },
        "event_columns": list(events),
        "events": _rows(events),
        "summary": _rows(with_columns(analysis.summary, {"subject": row["subject"]} | source.carried)),
    }


def _pairs(analyses: Sequence[Analysis]) -> list[Row]:
    timed = {a.recording.name: (a, time) for a in analyses if (time := a.recording.time) is not None}
    seen = {
        name: {au: pairs.observed(p.values, time) for (au, task), p in a.predictions.items() if task == "phase"}
        for name, (a, time) in timed.items()
    }
    table = pairs.pair_table({name: a.events for name, (a, _) in timed.items()}, seen)
    return _rows(with_columns(table, analyses[0].source.carried))


def _coding(analysis: Analysis, face: int | None) -> Mapping[str, np.ndarray] | None:
    """The labels that the manifest gives for this person, to show beside the predictions."""
    source = analysis.source if face is None else analysis.source.replace(face=face)
    if source.labels is None or (isinstance(source.labels, Path) and not source.labels.exists()):
        return None
    return with_labels([source], [analysis.recording])[0].labels


def _write_frames(path: Path, analysis: Analysis, carried: Mapping[str, object]) -> str:
    """Write the frames file a block at a time, so that a long one is never whole in memory. Gives its hash."""

    def text(start: int) -> bytes:
        return csv_bytes(with_columns(analysis.some_frames(slice(start, start + _BLOCK)), carried), header=not start)

    written = hashlib.sha256()
    with path.open("wb") as file:
        for block in map_jobs(text, range(0, len(analysis.recording), _BLOCK)):
            file.write(block)
            written.update(block)
    return written.hexdigest()


def _render(
    folder: OutputFolder,
    analyses: Sequence[Analysis],
    faces: Sequence[int | None],
    record: Record,
    scratch: contextlib.ExitStack,
) -> tuple[dict[str, bytes | Path], Record]:
    """The files of a source but its review videos, and its record filled in."""
    source, time, people = analyses[0].source, analyses[0].recording.time, []
    files, hashes, together = dict[str, bytes | Path](), dict[str, str](), source.face == "all" and None not in faces
    for analysis, face in zip(analyses, faces):
        name = analysis.recording.name
        labels = name + FRAMES if time is None else f"{record.name if together else name}.eaf"
        before_zero = time is not None and time[0] < 0  # ELAN has no such times
        row = _manifest_row(source, folder.path, name, face, name + FRAMES if before_zero else labels)
        carried = ({"subject": row["subject"]} if source.subject else {}) | source.carried
        people.append(_person(analysis, with_columns(analysis.events, carried), row))
        files[name + FRAMES] = frames = scratch.enter_context(folder.scratch())
        hashes[name + FRAMES] = _write_frames(frames, analysis, carried)
        files[f"{name}.png"] = timeline_png(analysis)
        if time is not None and not together:
            files[labels] = eaf_bytes(_labels(analysis), time, folder.path, _media(source))
            hashes[labels] = _labels_hash([analysis])
    if time is not None and together:
        tiers = {f"face{face}": _labels(analysis) for analysis, face in zip(analyses, faces)}
        files[labels] = people_eaf_bytes(tiers, time, folder.path, _media(source))
        hashes[labels] = _labels_hash(analyses)
    if together and not source.is_table and (picture := report_pictures.who_is_who(analyses, faces)):
        files[f"{record.name}.faces.png"] = picture
    if record.run["thumbnails"] and not source.is_table:
        strips = report_pictures.thumbnails(analyses, [person["events"] for person in people])
        files[record.pictures_file] = json.dumps(strips).encode()
    both = _pairs(analyses) if len(analyses) > 1 else []
    return files, dataclasses.replace(
        record, files=dict.fromkeys(files, "") | hashes, people=people, pairs=both, photos=[]
    )


def write_results(
    folder: OutputFolder, analyses: Sequence[Analysis], record: Record, replaced: Sequence[Record]
) -> list[Analysis]:
    """Write all files of one source's analyses, with their record, and delete the files of the `replaced` records.

    Gives the analyses under the names that their files have.
    """
    source, owners = analyses[0].source, {record.id, *(old.id for old in replaced)}
    faces = list(map(_face_number, analyses))
    endings = ["" if face is None else f".face{face}" for face in faces]
    while True:  # drawing takes long, so it is done unlocked, and again if another run takes the name meanwhile
        with folder.locked():
            name = _free_name(folder, source, endings, owners)
        named = [
            dataclasses.replace(analysis, recording=analysis.recording.replace(name=name + ending))
            for analysis, ending in zip(analyses, endings)
        ]
        with contextlib.ExitStack() as scratch:
            files, new = _render(folder, named, faces, dataclasses.replace(record, name=name), scratch)
            for analysis, face in zip(named, faces) if record.run["review"] and not source.is_table else ():
                file, video = f"{analysis.recording.name}.review.mp4", scratch.enter_context(folder.scratch())
                files[file], new.files[file] = video, ""
                write_review(video, analysis, _coding(analysis, face))
            with folder.locked():
                if _free_name(folder, source, endings, owners) == name:
                    _commit(folder, files, new, replaced)
                    return named


def write_photos(
    folder: OutputFolder, table: pd.DataFrame, source: Source, record: Record, replaced: Sequence[Record]
) -> None:
    """Record one source's rows of `photos.csv`."""
    new = dataclasses.replace(record, files={}, people=[], pairs=[], photos=_rows(with_columns(table, source.carried)))
    with folder.locked():
        _commit(folder, {}, new, replaced)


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
