"""Model files: named arrays, a format version and the feature recipe. No pickle, no code."""

import dataclasses
import io
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxau import __version__, hpls, kcorf, regression
from jaxau.baselines import rbf_pls, svm_hmm
from jaxau.core import calibration, field, lbfgs, nodes
from jaxau.data import InputError
from jaxau.features import align, recipes
from jaxau.io.files import PathLike
from jaxau.io.store import read_archive, read_store, write_archive, write_store
from jaxau.kcorf import encoders, inputs
from jaxau.study import base
from jaxau.study.models import FieldModel, IntensityModel
from jaxau.study.tuned import TunedModel

__all__ = ["FORMAT", "from_bytes", "load", "save", "to_bytes"]

FORMAT = 2
"""Raise it, and migrate older files in `load`, whenever a type below changes its fields or meaning."""

_TYPES: dict[str, type] = {
    "tuned": TunedModel,
    "corf": FieldModel,
    "corf.config": kcorf.Config,
    "corf.weights": kcorf.Model,
    "field": field.Params,
    "linear encoder": encoders.Linear,
    "histogram encoder": encoders.Histogram,
    "roots encoder": encoders.Roots,
    "front": inputs.Front,
    "calibration": calibration.Calibration,
    "context": inputs.Context,
    "prior": calibration.Prior,
    "hybrid": svm_hmm.Model,
    "svm": svm_hmm.Machine,
    "intensity": IntensityModel,
    "regression": regression.Model,
    "personal": regression.Personal,
    "line": nodes.Line,
    "tree": hpls.Tree,
    "expansion": rbf_pls.Expansion,
    "crop": align.Crop,
    "lbp": recipes.LBP,
    "gabor": recipes.Gabor,
    "geometry": recipes.Geometry,
    "built-in": recipes.BuiltIn,
    "traces": recipes.Traces,
    "table": recipes.Table,
}
_TYPES |= {"intensity.info": regression.Info, "growth": hpls.Growth, "dict": dict}  # these pass between hosts
_TYPES |= {"corf.info": kcorf.Info, "penalties": field.Penalties, "solver": lbfgs.Info}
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


def _from_format_1(tag: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that a type has now, from those it had in format 1."""
    if tag == "calibration":
        fields["movement"] = None
    elif tag == "context":
        fields |= {"weights": None, "intercepts": None}
    elif tag == "corf.weights":
        fields["config"] = None
    elif tag == "corf":
        fields["weights"] = fields["weights"]._replace(config=fields.pop("config"))
    elif tag == "intensity":
        fields["weights"] = regression.centred_on(*map(fields.pop, ("mean", "scale", "regressor", "personal")))
    return fields | {"trainees": None} if "au" in fields else fields


def _build(description: Any, arrays: dict[str, np.ndarray], version: int = FORMAT) -> Any:
    if isinstance(description, list):
        return tuple(_build(item, arrays, version) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return arrays[description["array"]]
    tag, fields = description["type"], {n: _build(item, arrays, version) for n, item in description["fields"].items()}
    return _TYPES[tag](**_from_format_1(tag, fields) if version == 1 else fields)


def _holds_frames(model: base.Model) -> bool:
    """Whether its kernel's bases are training frames' own features, or their movements from rest."""
    part = getattr(model, "weights", model)
    if isinstance(part, regression.Model):
        return isinstance(part.regressor, rbf_pls.Expansion)
    if isinstance(getattr(part, "encoder", None), encoders.Histogram):
        return True
    kernel = isinstance(part, svm_hmm.Model) or getattr(part, "bases", None) is not None
    return kernel and part.front.context is None  # type: ignore[union-attr]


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
    """Write one or more models at exactly `path`, whole or not at all. No picture is written."""
    models = list(models) if type(models) in (list, tuple) else [models]  # type: ignore[arg-type,list-item]
    if not all(isinstance(model, base.Model) for model in models):
        raise InputError("save takes models trained on a Dataset. A model fitted on a batch is a plain pytree.")
    arrays: dict[str, np.ndarray] = {}
    described = _describe([dataclasses.replace(model, portrait=None) for model in models], "model", arrays)
    write_store(path, {"jaxau": FORMAT, "version": __version__, "models": described}, arrays)
    if any(map(_holds_frames, models)):
        warnings.warn(
            f"The kernel bases in {path} are the features of real training frames, and can identify the people "
            "in them. Share it only as you would their recordings. The default methods hold no such frames.",
            stacklevel=2,
        )


def load(path: PathLike) -> list[base.Model]:
    """The models in a file."""
    header, arrays = read_store(path)
    try:
        version = header["jaxau"]
        models = list(_build(header["models"], arrays, version)) if version <= FORMAT else []
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a jaxau model file. Copy it again or train again.") from error
    if version > FORMAT:
        raise InputError(
            f"{path} is from a newer jaxau (format {version}; this one reads up to {FORMAT}). Upgrade jaxau."
        )
    if not models or not all(isinstance(model, base.Model) for model in models):
        raise InputError(f"{path} holds no model. Train again.")
    return models
