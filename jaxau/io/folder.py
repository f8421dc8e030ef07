"""An output folder that never loses a person's work."""

import contextlib
import functools
import hashlib
import json
import os
import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from jaxau.data import InputError
from jaxau.io.files import PathLike, digest, write_bytes

LEDGER = ".jaxau-written"
STATE = ".jaxau"
_FOLDED = "/"  # in the ledger, marks a name without its capitals
_ABANDONED = 3600  # seconds after which an untouched scratch file is taken for a killed run's


def tag(text: str) -> str:
    """A short hash."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


class OutputFolder:
    """Replaces or deletes a file only if it is still exactly what jaxau wrote.

    A hidden ledger holds a hash of each written file's name and contents, and its owner: a tag for the recording
    or the command that it belongs to. Files change in `commit`, several together, and one run at a time.
    """

    def __init__(self, path: PathLike, inputs: Iterable[Path] = ()) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{path} is a file, but --out needs a folder here.")
        self._inputs = {file.resolve() for file in set(inputs)}
        self._written, self._owners, self._read = set[tuple[str, str]](), dict[str, str](), 0
        self._journal, self._lock = self.path / STATE / "journal", FileLock(self.path / STATE / "lock")
        self._refresh()

    def _refresh(self) -> None:
        """Read what has been added to the ledger."""
        with contextlib.suppress(FileNotFoundError), (self.path / LEDGER).open("rb") as ledger:
            ledger.seek(self._read)
            added = ledger.read()
            self._read += max(added.rfind(b"\n"), 0)  # the last line may be incomplete
            for line in map(str.split, added.decode(errors="replace").splitlines()):
                if len(line) == 3:
                    self._written.add((line[0], line[1]))
                    self._owners[line[0]] = line[2]

    def is_replaceable(self, name: str) -> bool:
        """Whether nothing would be lost with the file."""
        file = self.path / name
        if name.startswith(STATE + "/") or not file.exists():
            return True
        return file.is_file() and file.resolve() not in self._inputs and (tag(name), digest(file)) in self._written

    def check(self, name: str) -> None:
        """Refuse if writing `name` would lose something."""
        file = self.path / name
        if self.is_replaceable(name):
            return
        if file.resolve() in self._inputs:
            raise InputError(f"{file} is an input, and would be overwritten. Choose another --out.")
        raise InputError(
            f"{file} has changed since jaxau wrote it, or is not jaxau's. Move it, or choose another --out."
        )

    def owner(self, name: str) -> str | None:
        """Whose the file is; None if it is absent or jaxau never wrote it."""
        return self._owners.get(tag(name)) if (self.path / name).exists() else None

    def has_other_case(self, names: Collection[str]) -> bool:
        """Whether a file has one of these names but for capitals, and would be the same file on macOS or Windows."""
        new = {name.casefold() for name in names if self.owner(name) is None}
        if not any(name in self._present or tag(_FOLDED + name) in self._owners for name in new):
            return False  # listing the folder for each of thousands of recordings would take longer than they do
        return not new.isdisjoint(map(str.casefold, set(os.listdir(self.path)) - set(names)))

    @functools.cached_property
    def _present(self) -> set[str]:
        return set(map(str.casefold, os.listdir(self.path)))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and first finish a commit that was killed."""
        (self.path / STATE).mkdir(parents=True, exist_ok=True)
        with self._lock:
            self._refresh()
            if self._journal.exists():
                self._apply(json.loads(self._journal.read_bytes()))
            yield

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A hidden path for a file that takes long to write, to give to `commit`."""
        (self.path / STATE).mkdir(parents=True, exist_ok=True)
        path = self._partial()
        try:
            yield path
        except OSError as error:
            if error.filename is not None:
                raise
            raise self._unwritable(error) from error
        finally:
            path.unlink(missing_ok=True)

    def _unwritable(self, error: OSError) -> OSError:
        return OSError(error.errno, f"could not be written to ({error.strerror})", str(self.path))

    def _partial(self) -> Path:
        return self.path / STATE / f"{secrets.token_hex(6)}.partial"

    def sweep(self) -> None:
        """Delete what killed runs left half written."""
        with self.locked(), contextlib.suppress(FileNotFoundError):
            for file in (self.path / STATE).glob("*.partial"):
                if time.time() - file.stat().st_mtime > _ABANDONED:
                    file.unlink()

    def commit(self, files: Mapping[str, bytes | Path], owner: str, remove: Collection[str] = ()) -> None:
        """Write some files and delete others: all of it or, if anything would be lost, none.

        The new contents are staged and listed in a journal, from which the next run finishes if this one is killed.
        """
        with self.locked():
            changes: dict[str, str | None] = dict.fromkeys(name for name in remove if name not in files)
            for name in (*changes, *files):
                self.check(name)
            staged, lines = [self._partial() for _ in files], []
            try:
                for (name, content), partial in zip(files.items(), staged):
                    content.replace(partial) if isinstance(content, Path) else partial.write_bytes(content)
                    with partial.open("rb+") as file:
                        os.fsync(file.fileno())
                    changes[name] = partial.name
                    lines.append(f"\n{tag(name)} {digest(partial)} {owner}\n{tag(_FOLDED + name.casefold())} - {owner}")
                with (self.path / LEDGER).open("a") as ledger:
                    ledger.write("".join(lines))
                write_bytes(self._journal, json.dumps(changes).encode())
            except OSError as error:
                for partial in staged:
                    partial.unlink(missing_ok=True)
                raise self._unwritable(error) from error
            self._refresh()
            self._apply(changes)

    def _apply(self, changes: Mapping[str, str | None]) -> None:
        for name, staged in changes.items():
            if not self.is_replaceable(name) or Path(name).parent not in (Path(), Path(STATE)) or name == "..":
                continue
            if staged is None:
                (self.path / name).unlink(missing_ok=True)
            elif (partial := self.path / STATE / Path(staged).name).exists():
                partial.replace(self.path / name)
        self._journal.unlink()

    def replace_all(self, files: Mapping[str, bytes], owner: str) -> None:
        """Make `files` the only ones of their owner, but for earlier ones that have been edited."""
        with self.locked():
            stale = [name for name in os.listdir(self.path) if name not in files and self.owner(name) == owner]
            self.commit(files, owner, [name for name in stale if self.is_replaceable(name)])


@functools.lru_cache(4)
def _as_of(path: Path, *state: int) -> OutputFolder:
    return OutputFolder(path)


def unchanged(path: Path) -> bool:
    """Whether a file is, byte for byte, what jaxau wrote there. The ledger is read again only if it has changed."""
    if not (path.is_file() and (path.parent / LEDGER).exists()):
        return False
    state = (path.parent / LEDGER).stat()
    return _as_of(path.parent.absolute(), state.st_ino, state.st_size, state.st_mtime_ns).is_replaceable(path.name)
