"""Model files: named arrays, a format version and the feature recipe. No pickle, no code."""

import dataclasses
import io
import zipfile
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxau.core import calibration, field
from jaxau.data import InputError
from jaxau.features import align, recipes
from jaxau.io.files import PathLike
from jaxau.io.store import read_archive, read_store, write_archive, write_store
from jaxau.models import corf, hpls, hybrid, intensity, linear, rbf_pls
from jaxau.models.corf import inputs
from jaxau.study import base

__all__ = ["FORMAT", "from_bytes", "load", "save", "to_bytes"]

FORMAT = 1
"""Raise it, and migrate older files in `load`, whenever a type below changes its fields or meaning."""

_TYPES: dict[str, type] = {
    "corf": corf.Model,
    "corf.config": corf.Config,
    "corf.weights": corf.Weights,
    "field": field.Params,
    "linear encoder": inputs.Linear,
    "histogram encoder": inputs.Histogram,
    "front": inputs.Front,
    "calibration": inputs.Calibration,
    "context": inputs.Context,
    "prior": calibration.Prior,
    "hybrid": hybrid.Model,
    "svm": hybrid.Machine,
    "intensity": intensity.Model,
    "personal": intensity.Personal,
    "line": linear.Line,
    "tree": hpls.Tree,
    "expansion": rbf_pls.Expansion,
    "crop": align.Crop,
    "lbp": recipes.LBP,
    "gabor": recipes.Gabor,
    "geometry": recipes.Geometry,
    "traces": recipes.Traces,
    "table": recipes.Table,
}
_TYPES |= {"intensity.info": intensity.Info, "growth": hpls.Growth, "dict": dict}  # pass between hosts, never saved
_TAGS = {kind: tag for tag, kind in _TYPES.items()}


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
    return value if isinstance(value, dict) else value._asdict()


def _describe(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays[name] = np.asarray(value)
        return {"array": name}
    if type(value) in _TAGS:
        fields = {n: _describe(item, f"{name}.{n}", arrays) for n, item in _fields(value).items()}
        return {"type": _TAGS[type(value)], "fields": fields}
    if type(value) in (tuple, list):
        return [_describe(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"{name} is a {type(value).__name__}, which a model file cannot hold.")


def _build(description: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(description, list):
        return tuple(_build(item, arrays) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return arrays[description["array"]]
    return _TYPES[description["type"]](**{n: _build(item, arrays) for n, item in description["fields"].items()})


def to_bytes(value: Any) -> bytes:
    """Models and their diagnostics as a message for another host."""
    arrays: dict[str, np.ndarray] = {}
    with io.BytesIO() as buffer:
        write_archive(buffer, _describe(value, "value", arrays), arrays, compress=False)
        return buffer.getvalue()


def from_bytes(message: bytes) -> Any:
    """Inverse of `to_bytes`, but lists come back as tuples."""
    with zipfile.ZipFile(io.BytesIO(message)) as archive:
        return _build(*read_archive(archive))


def save(path: PathLike, models: base.Model | Sequence[base.Model]) -> None:
    """Write one or more models at exactly `path`, whole or not at all."""
    arrays: dict[str, np.ndarray] = {}
    described = _describe([models] if isinstance(models, base.Model) else list(models), "model", arrays)
    write_store(path, {"jaxau": FORMAT, "models": described}, arrays)


def load(path: PathLike) -> list[base.Model]:
    """The models in a file."""
    header, arrays = read_store(path)
    try:
        version = header["jaxau"]
        models = list(_build(header["models"], arrays)) if version <= FORMAT else []
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a jaxau model file. Copy it again or train again.") from error
    if version > FORMAT:
        raise InputError(
            f"{path} is from a newer jaxau (format {version}; this one reads up to {FORMAT}). Upgrade jaxau."
        )
    if not models or not all(isinstance(model, base.Model) for model in models):
        raise InputError(f"{path} holds no model. Train again.")
    return models
