"""Reading studies, tables, labels and pictures, and writing results safely."""

from jaxau.io import cache, datasets
from jaxau.io.files import keep_earlier, write_csv
from jaxau.io.labels import read_labels
from jaxau.io.landmarks import read_landmarks
from jaxau.io.manifest import Source, parse_neutral, read_folds, read_manifest
from jaxau.io.tables import read_tables
from jaxau.io.video import read_pictures, write_video

__all__ = [
    "Source",
    "cache",
    "datasets",
    "keep_earlier",
    "parse_neutral",
    "read_folds",
    "read_labels",
    "read_landmarks",
    "read_manifest",
    "read_pictures",
    "read_tables",
    "write_csv",
    "write_video",
]
