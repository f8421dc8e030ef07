"""Subject-wise folds."""

from collections.abc import Mapping

import numpy as np
from natsort import natsorted

from jaxau.data import Dataset, InputError, Task, subject_key

Folds = int | Mapping | None
"""A number of folds; each subject's fold; or such a mapping for each AU, as `read_folds` gives."""

_USUAL = {"phase": 5, "intensity": 10}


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


def assign_folds(data: Dataset, au: str, task: Task, folds: Folds = None) -> dict[str, int]:
    """Each subject's fold, from 0.

    Phase folds deal the subjects out in order of name. Intensity folds are balanced by positive
    samples. With `folds` None there are 5 and 10, or as many as there are subjects.
    """
    subjects = natsorted(data.subjects, key=subject_key)
    if len(subjects) < 2:
        raise InputError(f"Only {subjects[0]} has {task} labels for {au}. Testing on unseen people needs two or more.")
    if isinstance(folds, Mapping):
        table = folds.get(au, folds.get(None, folds))
        given = {subject_key(str(subject)): str(fold) for subject, fold in table.items()}
        for subject in (subject for subject in subjects if subject_key(subject) not in given):
            raise InputError(f"The fold table gives {subject} no fold for {au}. Add a row for them.")
        names = natsorted({given[subject_key(subject)] for subject in subjects})
        if len(names) < 2:
            raise InputError(f"The fold table puts everyone in one fold for {au}. Use two or more.")
        return {subject: names.index(given[subject_key(subject)]) for subject in subjects}
    count = min(_USUAL[task], len(subjects)) if folds is None else folds
    if not 2 <= count <= len(subjects):
        raise InputError(
            f"{count} folds do not suit the {len(subjects)} subjects coded for {au}. Use 2 to {len(subjects)}."
        )
    if task == "phase":
        return {subject: i % count for i, subject in enumerate(subjects)}
    positives = dict.fromkeys(subjects, 0.0)
    for recording in data:
        positives[recording.subject] += float(np.sum(recording.target(au, task) > 0))
    return balanced(positives, count)
