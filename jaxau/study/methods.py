"""The methods by name, each with the features it takes from pictures."""

from jaxau import hpls, kcorf
from jaxau.baselines import adasvr, pls, rbf_pls, svm_hmm
from jaxau.data import InputError, Task
from jaxau.features.recipes import LBP, Gabor, Geometry, Recipe
from jaxau.study.base import Config

__all__ = ["METHODS", "method"]

_NO_LAPLACIAN = {"laplacian": (0.0,)}
_LINEAR = {"kernel": "linear", "pca": 0.98}

METHODS: dict[Task, dict[str, tuple[type, dict]]] = {
    "phase": {
        "lap-kcorf": (kcorf.Config, {}),
        "kcorf": (kcorf.Config, _NO_LAPLACIAN),
        "lap-corf": (kcorf.Config, _LINEAR),
        "corf": (kcorf.Config, _LINEAR | _NO_LAPLACIAN),
        "crf": (kcorf.Config, _LINEAR | _NO_LAPLACIAN | {"ordinal": False}),
        "svm-hmm": (svm_hmm.Config, {}),
    },
    "intensity": {
        "hpls": (hpls.Config, {}),
        "pls": (pls.Config, {}),
        "rbf-pls": (rbf_pls.Config, {}),
        "adasvr": (adasvr.Config, {}),
        "lap-kcorf": (kcorf.Config, {"task": "intensity"}),
    },
}
"""For each task, each method's config and what it changes. The first is the default."""


def method(task: Task, name: str | None = None, paper: bool = False) -> tuple[Config, Recipe]:
    """A method's settings, and its recipe for pictures. `paper` turns every extension off."""
    if task not in METHODS:
        raise InputError(f"The task is {' or '.join(METHODS)}, not {task!r}.")
    name = (name or next(iter(METHODS[task]))).lower()
    if name not in METHODS[task]:
        raise InputError(f"{name!r} is not a method for {task}. Choose from {', '.join(METHODS[task])}.")
    kind, changes = METHODS[task][name]
    config = kind.paper(**changes) if paper else kind(**changes)  # type: ignore[attr-defined]
    if kind is svm_hmm.Config:
        return config, Geometry()
    if kind is kcorf.Config:
        return config, LBP.paper(upper_face=task == "phase") if paper else LBP()
    return config, Gabor.paper(points=2 if name == "adasvr" else 3) if paper else Gabor()
