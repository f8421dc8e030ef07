"""Linear PLS for intensity: the paper's first baseline."""

import dataclasses
from typing import ClassVar

import jax
import numpy as np
from jax import Array

from jaxau import dispatch, regression
from jaxau.core import nodes
from jaxau.core.arrays import static
from jaxau.regression import Model

__all__ = ["Config", "Model", "fit", "predict"]

fit = dispatch.fits_datasets(regression.fit)
predict = dispatch.predicts_datasets(regression.predict)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Config(regression.Config):
    """Inner folds choose up to `max_components`."""

    max_components: int = static(20)
    linear: ClassVar = True

    def regress(self, key: Array, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> tuple[nodes.Line, float]:
        return nodes.fit_line(*nodes.padded(x, y, fold), max(self.max_components, 2))
