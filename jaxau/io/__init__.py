"""Reading studies, tables, labels and pictures, and writing results safely. Each name loads on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxau.io import cache, datasets
    from jaxau.io.files import digest, existing, keep_earlier, write_csv
    from jaxau.io.inputs import read_study
    from jaxau.io.labels import read_labels
    from jaxau.io.landmarks import read_landmarks
    from jaxau.io.manifest import Source, parse_face, parse_neutral, parse_time, read_folds, read_manifest
    from jaxau.io.tables import read_tables
    from jaxau.io.video import read_pictures, write_video

__all__ = [
    "Source",
    "cache",
    "datasets",
    "digest",
    "existing",
    "keep_earlier",
    "parse_face",
    "parse_neutral",
    "parse_time",
    "read_folds",
    "read_labels",
    "read_landmarks",
    "read_manifest",
    "read_pictures",
    "read_study",
    "read_tables",
    "write_csv",
    "write_video",
]
_MEMBERS = {
    "files": ("digest", "existing", "keep_earlier", "write_csv"),
    "inputs": ("read_study",),
    "labels": ("read_labels",),
    "landmarks": ("read_landmarks",),
    "manifest": ("Source", "parse_face", "parse_neutral", "parse_time", "read_folds", "read_manifest"),
    "tables": ("read_tables",),
    "video": ("read_pictures", "write_video"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxau.io' has no attribute {name!r}")
    home = next((module for module, names in _MEMBERS.items() if name in names), None)
    return (
        getattr(importlib.import_module(f"jaxau.io.{home}"), name)
        if home
        else importlib.import_module(f"jaxau.io.{name}")
    )


def __dir__() -> list[str]:
    return list(__all__)
