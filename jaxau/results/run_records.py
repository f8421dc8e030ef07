"""What an output folder remembers of each recording, so that runs can resume, overlap and move."""

import dataclasses
import functools
import json
import os
from pathlib import Path
from typing import Any

from jaxau.data import InputError
from jaxau.io.files import digest
from jaxau.io.folder import STATE, OutputFolder, tag
from jaxau.io.manifest import Source, Study
from jaxau.io.video import image_files

Row = dict[str, Any]
FORMAT = 1  # raise it when what a record holds changes; those of another format are made again


@dataclasses.dataclass
class Record:
    """One source's results. The tables of all recordings are rebuilt from these."""

    id: str  # the owner of its files
    origin: Row  # see `origin`
    name: str
    settings: str = ""  # a hash of all that its results depend on
    reviewed: str = ""  # a hash of the labels that its review video shows
    files: dict[str, str] = dataclasses.field(default_factory=dict)  # for an ELAN file, a hash of its labels
    people: list[Row] = dataclasses.field(default_factory=list)  # one for each `NAME.frames.csv`
    notes: list[str] = dataclasses.field(default_factory=list)  # warnings about it
    pairs: list[Row] = dataclasses.field(default_factory=list)
    photos: list[Row] = dataclasses.field(default_factory=list)
    run: Row = dataclasses.field(default_factory=dict)

    @property
    def file(self) -> str:
        return f"{STATE}/{self.id}.json"

    @property
    def pictures_file(self) -> str:
        return f"{STATE}/{self.id}.thumbnails"

    def encoded(self) -> bytes:
        return json.dumps({"format": FORMAT, **vars(self)}).encode()


def contents(path: Path) -> str:
    """A hash of a file, or of a folder's images; empty if there is nothing to read."""
    try:
        return tag(" ".join(map(digest, image_files(path)))) if path.is_dir() else digest(path)
    except (InputError, OSError):
        return ""  # the reader will say why


def relative(path: Path, folder: Path) -> str:
    """A path as seen from a folder, or absolute if they have no more than the root in common."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    near = path.anchor == folder.anchor and path.parts[1:2] == folder.parts[1:2]
    return Path(os.path.relpath(path, folder) if near else path).as_posix()


def origin(source: Source, folder: Path) -> Row:
    """Where a source lies, and which part of its file it is."""
    return {
        "path": str(source.path.resolve()),
        "relative": relative(source.path, folder),
        "part": [source.input, source.start, source.end],
        "face": source.face,
    }


def _is_same_file(earlier: Row, source: Source, now: Row) -> bool:
    """Whether a record is of this source's file, although the study may have been moved or copied since."""
    if earlier["path"] == now["path"]:
        return True
    signs = [earlier["relative"] == now["relative"], not os.path.exists(earlier["path"])]
    return all(signs) or (any(signs) and earlier["contents"] == contents(source.path))


class Records:
    """The records of a folder. Each is read again only when it changes."""

    def __init__(self, folder: OutputFolder) -> None:
        self.folder = folder
        self._load = functools.cache(self._read)

    @staticmethod
    def _read(path: str, *version: int) -> Record | None:
        try:
            fields = dict(json.loads(Path(path).read_bytes()))
            return Record(**fields) if fields.pop("format", None) == FORMAT else None
        except (ValueError, TypeError):
            return None  # damaged: its recording is analysed again

    def all(self) -> list[Record]:
        """Every record. The folder must be locked."""
        files = [file for file in os.scandir(self.folder.path / STATE) if file.name.endswith(".json")]
        return [record for f in files if (record := self._load(f.path, f.inode(), f.stat().st_mtime_ns))]

    def match(self, sources: Study) -> list[tuple[Record, list[Record]]]:
        """Each source's record, empty if it has none yet, and the records of its other faces."""
        with self.folder.locked():
            records = self.all()
        alike: dict[str, list[Record]] = {}
        for record in records:
            alike.setdefault(f"{Path(record.origin['path']).name} {record.origin['part']}", []).append(record)
        places = [origin(source, self.folder.path) for source in sources]
        listed, used, found = {now["path"] for now in places}, {record.id for record in records}, []
        claimed = set[str]()
        for source, now in zip(sources, places):
            same = [
                record
                for record in alike.get(f"{Path(now['path']).name} {now['part']}", [])
                if record.id not in claimed
                and (record.origin["path"] == now["path"] or record.origin["path"] not in listed)
                and _is_same_file(record.origin, source, now)
            ]
            same.sort(
                key=lambda record: (record.origin["path"] != now["path"], record.origin["relative"] != now["relative"])
            )
            own = next((record for record in same if record.origin["face"] == source.face), None)
            if own is None:
                identity = tag(now["path"] + (source.input or "") + source.part + "all" * (source.face == "all"))
                while identity in used:
                    identity = tag(identity)
                own = Record(identity, now, source.name)
            used.add(own.id)
            claimed.add(own.id)
            found.append((own, [record for record in same if record.origin["face"] != source.face]))
        return found
