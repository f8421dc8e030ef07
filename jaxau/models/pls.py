"""Linear PLS for intensity: the paper's first baseline."""

import dataclasses

import numpy as np
from jax import Array

from jaxau.core.arrays import static
from jaxau.models import intensity, linear
from jaxau.models.intensity import Model
from jaxau.study.base import fit, predict

__all__ = ["Config", "Model", "fit", "predict"]


@dataclasses.dataclass(frozen=True)
class Config(intensity.Config):
    """Inner folds choose up to `max_components`."""

    max_components: int = static(20)

    def regress(self, key: Array, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> tuple[linear.Line, float]:
        return linear.fit_line(x, y, fold, max(self.max_components, 2))
