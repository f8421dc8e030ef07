"""Google's face networks (Apache-2.0): fetched once from Google's own wheel, and checked by hash."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from jaxau.data import InputError
from jaxau.io import cache
from jaxau.io.files import write_bytes

NEAR, FAR = "face_detection_short_range.tflite", "face_detection_full_range_sparse.tflite"
MESH = "face_landmark_with_attention.tflite"
HASHES = {
    NEAR: "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
    FAR: "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
    MESH: "e06a804e0144f9929eda782122916b35d60c697c3c9344013ca2bbe76a6ce2b4",
}
_DOWNLOAD = (
    "pip download mediapipe==0.10.14 --no-deps --only-binary :all: "
    "--platform manylinux2014_x86_64 --python-version 3.11"
)
_REMEDY = (
    f"On a machine with internet, run `python -m {_DOWNLOAD} -d weights`, copy that folder here, "
    "and set JAXAU_WEIGHTS to it."
)


def _found(folder: Path) -> dict[str, bytes]:
    """The networks in a folder, loose or inside the wheel, whose hashes are right."""
    found = {file.name: file.read_bytes() for name in HASHES for file in folder.rglob(name)}
    for wheel in filter(zipfile.is_zipfile, folder.glob("mediapipe-*.whl")):
        with zipfile.ZipFile(wheel) as archive:
            found |= {Path(m).name: archive.read(m) for m in archive.namelist() if Path(m).name in HASHES}
    return {name: content for name, content in found.items() if hashlib.sha256(content).hexdigest() == HASHES[name]}


def load() -> dict[str, bytes]:
    """The three networks, from JAXAU_WEIGHTS, the cache, or else the user's own package index."""
    named = os.environ.get("JAXAU_WEIGHTS")
    folder = Path(named) if named else cache.folder("weights")
    found = _found(folder)
    if len(found) == len(HASHES):
        return found
    if named:
        raise InputError(f"{folder}: {min(set(HASHES) - set(found))} is missing or has the wrong hash. {_REMEDY}")
    print("Fetching the face tracker's weights (36 MB, once).", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", *_DOWNLOAD.split(), "--retries", "1", "-q", "-d", scratch]
        if index := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):  # pip knows only its own
            command += ["--index-url", index]
        result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        found = _found(Path(scratch))
    if len(found) < len(HASHES):
        reason = result.stderr.strip().splitlines()[-1] if result.returncode and result.stderr.strip() else "wrong hash"
        raise InputError(f"The face tracker's weights could not be fetched ({reason}). {_REMEDY}")
    for name, content in found.items():
        write_bytes(folder / name, content)
    return found
