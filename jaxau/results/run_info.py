"""What was run: `run.json`, and a methods paragraph written from it."""

import datetime
import functools
import importlib.metadata
import json
import platform
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jaxau import __version__, behaviours
from jaxau.data import subject_key
from jaxau.io.files import digest
from jaxau.io.folder import tag
from jaxau.results.run_records import Record, Row

if TYPE_CHECKING:
    from jaxau.study.base import Model

_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "pandas", "av")
_REFERENCES = {
    "Ekman et al., 2002": "Ekman, P., Friesen, W. V. and Hager, J. C. (2002). Facial Action Coding System: Manual.",
    "Rudovic et al., 2012": "Rudovic, O., Pavlovic, V. and Pantic, M. (2012). Kernel conditional ordinal random "
    "fields for temporal segmentation of facial action units. ECCV Workshops.",
    "Gehrig et al., 2015": "Gehrig, T., Al-Halah, Z., Ekenel, H. K. and Stiefelhagen, R. (2015). Action unit intensity "
    "estimation using hierarchical partial least squares. IEEE International Conference on Automatic Face and Gesture "
    "Recognition.",
}
_METHODS = {
    "lap-kcorf": "a Laplacian-regularised kernel conditional ordinal random field (Rudovic et al., 2012)",
    "kcorf": "a kernel conditional ordinal random field (Rudovic et al., 2012)",
    "lap-corf": "a Laplacian-regularised conditional ordinal random field (Rudovic et al., 2012)",
    "corf": "a conditional ordinal random field (Rudovic et al., 2012)",
    "crf": "a conditional random field",
    "svm-hmm": "support vector machines with a hidden Markov model",
    "hpls": "hierarchical partial least squares (Gehrig et al., 2015)",
    "pls": "partial least squares",
    "rbf-pls": "kernel partial least squares",
    "adasvr": "support vector regression",
}


@functools.cache
def _code() -> str:
    """A hash of jaxau's code and weights, which may change between releases."""
    files = sorted(file for file in Path(__file__).parents[1].rglob("*.*") if "__pycache__" not in file.parts)
    return tag(" ".join(digest(file) for file in files if file.is_file()))


def describe(models: Sequence["Model"], review: bool, thumbnails: bool) -> Row:
    """A run that starts now."""
    model_hash = None
    if models:
        import joblib

        model_hash = joblib.hash(list(models))
    versions = {"jaxau": __version__, "python": platform.python_version()}
    return {
        "started": datetime.datetime.now(datetime.UTC).isoformat(),
        "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "code": _code(),
        "platform": f"{platform.system()} {platform.machine()}",
        "command": None,
        "models": list(map(_model, models)) or [{"method": "built-in"}],
        "model_hash": model_hash,
        "review": review,
        "thumbnails": thumbnails,
    }


def _model(model: "Model") -> Row:
    from jaxau.study.methods import name_of

    return {
        "au": model.au,
        "task": model.task,
        "method": name_of(model),
        "recipe": repr(model.recipe),
        "seed": getattr(model, "seed", None),
    }


def run_json(records: Sequence[Record]) -> bytes:
    """The latest run, each recording's settings and rest face, and the earlier runs whose results remain."""
    *earlier, latest = sorted({r.run["started"]: r.run for r in records}.values(), key=lambda run: run["started"])
    recordings = [
        {"name": p["name"], "run": r.run["started"], "sha256": r.origin["contents"], "settings": p["manifest"]}
        | {"rest": p["rest"], "warnings": r.notes}
        for r in records
        for p in r.people
    ]
    recordings += [
        {"name": r.name, "run": r.run["started"], "sha256": r.origin["contents"], "photos": len(r.photos)}
        for r in records
        if r.photos
    ]
    return json.dumps(latest | {"recordings": recordings, "earlier_runs": earlier}, indent=1).encode() + b"\n"


def _listed(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _in_words(model: Row) -> str:
    if model["method"] == "built-in":
        return "its built-in model"
    own = model["method"].removeprefix("tuned").strip()
    parts = ["a linear correction of its built-in model"] * (own != model["method"])
    return (
        f"{' followed by '.join([*parts, _METHODS.get(own, own)] if own else parts)} trained on coded {model['task']}"
    )


def methods(records: Sequence[Record], people: Sequence[Row]) -> str:
    """A paragraph for a paper, with its references."""
    runs = [record.run for record in records]
    subjects = {subject_key(person["manifest"]["subject"]) for person in people if person["has_subject"]}
    of_whom = f" of {_counted(len(subjects), 'participant')}" if all(p["has_subject"] for p in people) else ""
    shares = [person["face_share"] for person in people]
    found = behaviours.ordered(row["au"] for person in people for row in person["summary"])
    kinds = [_in_words(model) for run in runs for model in run["models"]]
    inputs = [
        "traces that another tool had measured" if person["from_table"] else "pictures of the face" for person in people
    ]
    named = {person["manifest"]["subject"] for person in people if "neutral" in person["manifest"]}
    rests = [
        "a neutral face that we named"
        if person["manifest"]["subject"] in named
        else "a rest face estimated from the recordings"
        for person in people
    ]
    frames = _counted(sum(person["frames"] for person in people), "frame")
    sentences = [
        f"We analysed {_counted(len(people), 'recording')}{of_whom} ({frames}) "
        f"with jaxau {_listed(run['versions']['jaxau'] for run in runs)}, using {_listed(kinds)}.",
        f"The input was {_listed(inputs)}, taken against {' or '.join(dict.fromkeys(rests))}.",
        f"A face was found in a median of {statistics.median(shares):.0%} of frames (least {min(shares):.0%}); the "
        "others do not count as time observed.",
    ]
    if any(person["is_tracked"] for person in people):
        sentences.insert(2, "Faces were tracked with Google's MediaPipe face networks.")
    if any(map(behaviours.au_number, found)):
        sentences.append("Action Units are numbered as in the Facial Action Coding System (Ekman et al., 2002).")
    if found:
        sentences.append(
            f"Each frame was labelled with its temporal phase for {_listed(found)}, and each stretch that was not "
            "neutral counted as one event. Events cut off by a gap or by an end of the recording count towards rates, "
            "but not towards durations."
        )
    sentences.append("[Say here how many files a coder corrected, and how well jaxau agreed with your coders.]")
    text = " ".join(sentences)
    cited = [reference for short, reference in _REFERENCES.items() if short in text]
    own = "The jaxau developers. jaxau: onset, apex, offset and intensity of facial Action Units. Software."
    return "\n\n".join([text, own, *cited]) + "\n"
