"""Photographs as one table of intensities."""

from collections.abc import Callable, Sequence

import pandas as pd

from jaxau.data import InputError
from jaxau.io.manifest import Source, Study
from jaxau.io.video import image_files
from jaxau.study.base import Model
from jaxau.study.predict import analyse, fail

__all__ = ["analyse_photos"]


def analyse_photos(
    sources: Study, models: Sequence[Model] = (), on_error: Callable[[Source, InputError], None] = fail
) -> pd.DataFrame:
    """A row for each image among the sources: `photo` and the intensities, empty where there is no face.

    Each shows a stranger, unless its source names a subject or a neutral. One that cannot be read goes to `on_error`.
    """
    tables = []
    each = [
        source.replace(path=file, name="").with_landmarks_beside()
        for source in sources
        for file in image_files(source.path)
    ]
    for analysis in analyse(each, models, on_error):
        table, source = analysis.frames.drop(columns=["frame", "time", "cut"], errors="ignore"), analysis.source
        about = {"photo": source.path.name} | (
            {"face": analysis.recording.name.rpartition(".face")[2]} if source.face == "all" else {}
        )
        tables.append(
            about | table.iloc[0].to_dict() | ({"subject": source.subject} if source.subject else {}) | source.carried
        )
    return pd.DataFrame(tables, columns=None if tables else ["photo"])
