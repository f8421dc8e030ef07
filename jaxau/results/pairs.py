"""How the events of two people in one recording go together."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxau import behaviours
from jaxau.results.events import frame_edges

COLUMNS = ("recording", "partner", "au", "events", "joined", "share_joined", "lag")


def observed(phase: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Start and end of each stretch of frames that have a label, (N, 2)."""
    changes = np.flatnonzero(np.diff(np.isfinite(phase), prepend=False, append=False))
    return frame_edges(time)[changes].reshape(-1, 2)


def lags(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each of one person's events, how much later the other's began; NaN if none overlaps it.

    Both are (N, 2) starts and ends, in order. Of several that overlap, the one that began nearest counts.

    >>> lags(np.array([[1.0, 3], [5, 6]]), np.array([[0.0, 1.1], [1.5, 2], [6, 7]])).tolist()
    [0.5, nan]
    """
    first, stop = np.searchsorted(other[:, 1], own[:, 0], side="right"), np.searchsorted(other[:, 0], own[:, 1])
    return np.array(
        [min(other[a:b, 0] - start, key=abs, default=np.nan) for a, b, start in zip(first, stop, own[:, 0])]
    )


def pair_table(events: Mapping[str, pd.DataFrame], seen: Mapping[str, Mapping[str, np.ndarray]]) -> pd.DataFrame:
    """A row for each ordered pair of people and each behaviour of both.

    Args:
        events: Each person's events.
        seen: For each person and behaviour, the (N, 2) stretches in which it was observed. An event counts only if
            the partner was observed during it.
    """
    rows = []
    for one, two in itertools.permutations(events, 2):
        for au in behaviours.ordered(seen[one].keys() & seen[two].keys()):
            own, other = (events[who].loc[events[who].au == au, ["start", "end"]].to_numpy(float) for who in (one, two))
            own = own[np.isfinite(lags(own, seen[two][au]))]
            joined = (found := lags(own, other))[np.isfinite(found)]
            share = len(joined) / len(own) if len(own) else np.nan
            rows.append((one, two, au, len(own), len(joined), share, np.median(joined) if len(joined) else np.nan))
    return pd.DataFrame(rows, columns=COLUMNS)
