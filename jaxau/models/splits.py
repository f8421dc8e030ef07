"""Splitting by subject, or by time where there is only one."""

from collections.abc import Mapping

import numpy as np


def balanced(weights: Mapping[str, float], num_folds: int) -> dict[str, int]:
    """A fold for each subject: the heaviest first, each into the lightest fold.

    >>> balanced({"a": 5, "b": 3, "c": 2}, 2)
    {'a': 0, 'b': 1, 'c': 1}
    """
    load, size, folds = np.zeros(num_folds), np.zeros(num_folds), {}
    for subject in sorted(weights, key=lambda subject: -weights[subject]):
        folds[subject] = int(np.lexsort((size, load))[0])
        load[folds[subject]] += weights[subject]
        size[folds[subject]] += 1
    return folds


def inner_folds(person: np.ndarray, active: np.ndarray, num_folds: int) -> np.ndarray:
    """Each frame's inner fold, balanced by `active` frames.

    People stay whole if at least two have active frames. Otherwise folds are stretches of time
    with equal numbers of active frames.
    """
    counts = np.bincount(person, active)
    if (counts > 0).sum() < 2:
        before = np.cumsum(active) - active if active.any() else np.arange(len(active))
        return (before * num_folds // (before[-1] + 1)).astype(np.int32)
    folds = balanced({str(i): count for i, count in enumerate(counts)}, num_folds)
    return np.array([folds[str(i)] for i in range(len(counts))], np.int32)[person]
