"""A manifest's own columns, in the tables of results."""

from collections.abc import Mapping

import pandas as pd

from jaxau.io.layout import key


def with_columns(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """The table with a value for each of these columns at its end. A name that it has already gets a prefix.

    >>> list(with_columns(pd.DataFrame({"time": [0.0]}), {"group": "a", "Time": "after"}))
    ['time', 'group', 'manifest_Time']
    """
    own = set(map(key, table))
    added = {f"manifest_{name}" if key(name) in own else name: value for name, value in columns.items()}
    return pd.concat([table, pd.DataFrame(added, table.index)], axis=1) if added else table
