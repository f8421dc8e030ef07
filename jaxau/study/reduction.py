"""Principal axes for a study too large to copy, so that a linear method still trains on every frame."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxau import regression
from jaxau.core import subspace
from jaxau.core.programs import compiled

AXES = 256
_SAMPLE = 3e7  # values that the axes are found from
_BLOCK = 1024  # frames

_pca = compiled(subspace.pca, static_argnums=2)


class Reduction(NamedTuple):
    """Takes features to `(features * scale) @ axes`."""

    scale: np.ndarray  # (D,)
    axes: np.ndarray  # (D, K)

    def __call__(self, features: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The `chosen` frames of one recording, (N, K)."""
        weights = self.scale[:, None] * self.axes
        return np.concatenate([x @ weights for x, _ in _blocks(features, chosen)])

    def lifted(self, model: regression.Model) -> regression.Model:
        """A model of reduced frames as one of whole frames."""

        def lift(weights: Array) -> Any:
            return np.asarray(weights * model.scale) @ self.axes.T

        regressor, personal = model.regressor._replace(weights=lift(model.regressor.weights)), model.personal
        if personal is not None:
            plain = personal.plain._replace(weights=lift(personal.plain.weights))
            personal = personal._replace(direction=lift(personal.direction), plain=plain)
        return model._replace(scale=self.scale, regressor=regressor, personal=personal)  # type: ignore[arg-type]


def _blocks(features: np.ndarray, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Copies of a few `chosen` frames at a time, flat and in float32, with their numbers."""
    for rows in np.array_split(np.flatnonzero(chosen), chosen.sum() // _BLOCK + 1):
        yield features[rows].reshape(len(rows), features[0].size).astype(np.float32, copy=False), rows


def fit(key: Array, features: Sequence[np.ndarray], targets: Sequence[np.ndarray], within: bool) -> Reduction:
    """Axes of the frames whose target is not NaN. With `within`, of their variation within each recording."""
    coded = [(x, y, ~np.isnan(y)) for x, y in zip(features, targets) if not np.isnan(y).all()]
    counts = np.array([own.sum() for *_, own in coded])
    means = np.array([[np.nanmean(y), *sum(x.sum(0) for x, _ in _blocks(f, own)) / own.sum()] for f, y, own in coded])
    if not (within and any(np.ptp(y[own]) for _, y, own in coded)):
        means[:] = counts @ means / counts.sum()
    step, squares, follows, sample = int(counts.sum() * features[0][0].size / _SAMPLE) + 1, 0.0, 0.0, []
    for (whole, y, own), mean in zip(coded, means.astype(np.float32)):
        for x, rows in _blocks(whole, own):
            x -= mean[1:]
            squares, follows = squares + np.einsum("nd,nd->d", x, x), follows + np.float32(y[rows] - mean[0]) @ x
            sample.append(x[::step].copy())
    scale = np.sqrt(counts.sum() / np.where(np.greater(squares, 1e-12 * np.max(squares)), squares, np.inf))
    # Most of a face is not this AU, so columns that do not follow the target shrink.
    relevance = np.abs(follows) * scale
    scale = np.float32(scale * np.sqrt(0.02 + relevance / max(relevance.max(), 1e-30)))
    axes = np.column_stack([follows * scale, _pca(key, np.concatenate(sample) * scale, AXES - 1)])
    # The fit z-scores its columns, which would make the weakest axis as loud as the strongest. Turned, they are alike.
    turn = np.linalg.qr(jax.random.normal(key, (AXES, AXES)))[0]
    return Reduction(np.asarray(scale), np.float32(np.linalg.qr(axes)[0] @ turn))  # type: ignore[arg-type]
