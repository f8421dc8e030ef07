"""A manifest's own columns, in the tables of results."""

from collections.abc import Iterable, Mapping

import pandas as pd

from jaxau.behaviours import split_column
from jaxau.io.layout import key


def apart(name: str, own: Iterable[str]) -> str:
    """A manifest's column as it is called in a table with these columns of its own.

    >>> [apart(name, ["frame", "time"]) for name in ("group", "Time", "sound_intensity")]
    ['group', 'Time_manifest', 'sound_intensity_manifest']
    """
    keys = set(map(key, own))
    looks_like_labels = "frame" in keys and split_column(name)
    return f"{name}_manifest" if key(name) in keys or looks_like_labels else name


def with_columns(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """The table with a value for each of these columns at its end."""
    added = {apart(name, table.columns): value for name, value in columns.items()}
    return pd.concat([table, pd.DataFrame(added, table.index)], axis=1) if added else table
