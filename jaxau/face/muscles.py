"""From a mesh to AU levels, with small networks that `experiments/train_muscles.py` trains on simulated faces.

Each function takes NumPy or JAX arrays, and can be jitted. A level runs evenly from 0 at rest to 5 at the AU's
full travel, for the person's left side and then their right.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxau.core import mlp
from jaxau.core.arrays import precise
from jaxau.core.mlp import Weights
from jaxau.face import brows
from jaxau.face.head import frontal

__all__ = ["AUS", "PARTS", "Faces", "change", "describe", "population", "turn"]

PARTS = {
    "brows": ("AU1", "AU2", "AU4"),
    "eyes": ("AU5", "AU6", "AU7", "AU43"),
    "mouth": ("AU9", "AU10", "AU12", "AU14", "AU15", "AU17", "AU18", "AU24", "AU25", "AU26"),
}
"""The parts of the face that rest, and can be hidden, independently."""

AUS = tuple(au for aus in PARTS.values() for au in aus)
PART_OF = np.repeat(np.arange(len(PARTS)), [len(aus) for aus in PARTS.values()])
ONE_PIECE = ("AU17", "AU18", "AU24", "AU25", "AU26")
"""The AUs that have no sides."""


_DEGREES = 15  # in one unit of a description


class Faces(NamedTuple):
    """All that the networks read of N faces."""

    description: Any  # from `describe`, (N, D)
    edges: Any  # from the mesh, (N, 4, 32)

    def at(self, rows: Any) -> "Faces":
        """Some of the faces, in single precision."""
        return Faces(*(field[rows].astype(np.float32) for field in self))


@precise
def describe(weights: Weights, points: Any, appearance: Any, mirrored: Any) -> Any:
    """A few numbers for each mesh's shape, appearance and pose, (N, D). The arguments are a `Mesh`'s."""
    shape, pose = frontal(points)
    inputs = {"shape": shape.reshape(len(shape), 3 * shape.shape[1]), "appearance": appearance}
    parts = [(values - weights[f"{name}.mean"]) @ weights[f"{name}.basis"] for name, values in inputs.items()]
    xp = points.__array_namespace__()
    parts[1] = xp.where(mirrored[:, None], parts[1] @ weights["mirror.appearance"], parts[1])
    return xp.concat([*parts, pose[:, :2] / _DEGREES], axis=1)


def turn(description: Any) -> Any:
    """The yaw and pitch in descriptions, in degrees, (N, 2)."""
    return description[:, -2:] * _DEGREES


@precise
def population(weights: Weights, description: Any, both_ways: bool = True) -> tuple[Any, Any]:
    """Levels against people at large (N, AUS, 2), and the log odds that each of the `PARTS` is hidden (N, 3).

    With `both_ways`, they are the mean of the face's and its mirror image's, so that neither side is favoured.
    """
    found = mlp.apply(weights, "population", description)
    levels, odds = found[:, len(PARTS) :].reshape(len(found), len(AUS), 2), found[:, : len(PARTS)]
    if not both_ways:
        return levels, odds
    other = population(weights, description @ weights["mirror.description"], False)
    return (levels + other[0][..., ::-1]) / 2, (odds + other[1]) / 2


@precise
def change(weights: Weights, faces: Faces, before: Faces, rested: Any = 1.0, both_ways: bool = True) -> Any:
    """How much higher the levels of `faces` are than those of the same people `before`, (N, AUS, 2).

    `rested` is 1 where `before` is known to be a rest face, and 0 where it may be any; a number, or (N, 1).
    """

    def once(now: Any, then: Any, drop: Any) -> Any:
        inputs = [2 * (now - then), (now + then) / 6, 100 * drop, 0 * now[:, :1] + 2 * rested]
        return mlp.apply(weights, "change", now.__array_namespace__().concat(inputs, axis=1)).reshape(-1, len(AUS), 2)

    now, then, drop = faces.description, before.description, brows.drop(faces.edges, before.edges)
    if not both_ways:
        return once(now, then, drop)
    mirror = weights["mirror.description"]
    return (once(now, then, drop) + once(now @ mirror, then @ mirror, drop[:, np.array([1, 0, 3, 2])])[..., ::-1]) / 2
