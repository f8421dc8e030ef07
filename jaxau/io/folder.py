"""An output folder that never loses a person's work."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxau.data import InputError
from jaxau.io.files import PathLike, atomic, digest

LEDGER = ".jaxau-written"


def _tag(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


class OutputFolder:
    """Replaces a file only if it is still exactly what jaxau wrote.

    A hidden ledger holds a hash of each written file's name, contents and origin.
    """

    def __init__(self, path: PathLike, inputs: Iterable[Path] = ()) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{path} is a file, but --out needs a folder here.")
        self._inputs = {file.resolve() for file in inputs}
        ledger = self.path / LEDGER
        lines = [line.split() for line in ledger.read_text().splitlines()] if ledger.exists() else []
        self._written = {(line[0], line[1]) for line in lines if len(line) == 3}
        self._origins = {line[0]: line[2] for line in lines if len(line) == 3}

    def check(self, name: str) -> None:
        """Refuse if writing `name` would lose something."""
        file = self.path / name
        if file.resolve() in self._inputs:
            raise InputError(f"{file} is an input, and would be overwritten. Choose another --out.")
        if file.exists() and (_tag(name), digest(file)) not in self._written:
            raise InputError(
                f"{file} has changed since jaxau wrote it, or is not jaxau's. Move it, or choose another --out."
            )

    def taken(self, name: str, origin: Path) -> bool:
        """Whether `name` holds the results of another recording than `origin`."""
        mine = _tag(str(origin.resolve()))
        return (self.path / name).exists() and self._origins.get(_tag(name), mine) != mine

    @contextlib.contextmanager
    def replacing(self, name: str, origin: Path = Path()) -> Iterator[Path]:
        """A path to write `name` to, whole or not at all."""
        with atomic(self.path / name) as partial:
            yield partial
            self.check(name)
            entry = (_tag(name), digest(partial), _tag(str(origin.resolve())))
            with (self.path / LEDGER).open("a") as ledger:  # first, so that a kill leaves the file known
                ledger.write("\n" + " ".join(entry))
            self._written.add(entry[:2])
            self._origins[entry[0]] = entry[2]

    def write(self, name: str, content: bytes, origin: Path = Path()) -> None:
        """Write one file."""
        with self.replacing(name, origin) as partial:
            partial.write_bytes(content)
