"""Lets each model's `fit` and `predict` take a study's datasets as well as arrays."""

import functools
from collections.abc import Callable
from typing import Any

from jaxau.batch import Batch
from jaxau.data import Dataset, Recording
from jaxau.errors import InputError


def fits_datasets(on_batch: Callable[..., tuple[Any, Any]]) -> Callable[..., tuple[Any, Any]]:
    """`fit(key, config, dataset, au)` then gives a model that knows its behaviour, features and frame rate."""

    @functools.wraps(on_batch)
    def fit(key: Any, config: Any, data: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if isinstance(data, Batch):
            return on_batch(key, config, data, *args, **kwargs)
        if not isinstance(data, Dataset):
            raise InputError(f"fit was given a {type(data).__name__}. Give jaxau.pack(xs, ys), or a Dataset.")
        from jaxau.study import train  # slow to import, and arrays do not need it

        return train.fit(key, config, data, *args, **kwargs)

    return fit


def predicts_datasets(on_arrays: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`predict(model, dataset)` then gives a DataFrame of frames."""

    @functools.wraps(on_arrays)
    def predict(model: Any, data: Any) -> Any:
        if not isinstance(data, Dataset | Recording):
            return on_arrays(getattr(model, "weights", model), data)
        if not hasattr(model, "table"):
            raise InputError("This model was fitted on arrays. Give it an array, or jaxau.pack(xs).")
        return model.table(data)

    return predict
