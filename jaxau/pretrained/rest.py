"""One person's AU levels above their own rest face, which may differ only so far from that of people at large."""

from typing import NamedTuple

import numpy as np

from jaxau.core.mlp import Weights
from jaxau.face import muscles
from jaxau.face.muscles import PART_OF, Faces

_CANDIDATES = 48  # frames that are tried as the rest face
_PRIOR = 0.15  # the cost of each level at which a candidate would be read in a stranger
_ALIKE = 0.3  # frames within this many levels of the best candidate are averaged
_TURN = 20  # degrees from the rest face's pose at which a small change is half as believable
_BLUR, _USUAL_BLUR = 8, 0.3  # the doubt for each change in log sharpness, beyond what video usually has
_BLOCK = 4096


class Levels(NamedTuple):
    """What `above_rest` finds in N faces."""

    levels: np.ndarray  # (N, AUS, 2)
    rest: np.ndarray  # the rest face as people at large would read it, less what counts as acting, (AUS,)
    rest_row: int  # a face whose mouth is at rest


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _CANDIDATES)).astype(int)]


def _resting(weights: Weights, faces: Faces, alone: np.ndarray, rows: np.ndarray, aus: np.ndarray) -> np.ndarray:
    """The `rows` at which one part of the face rests, the best first.

    Nothing lies below rest, many frames are near it, and it looks neutral.
    """
    count = len(rows)
    change = muscles.change(weights, faces.at(np.tile(rows, count)), faces.at(np.repeat(rows, count)), rested=0)
    change = change.mean(2)[:, aus].reshape(count, count, -1)
    cost = (np.maximum(-change, 0).sum(2) + np.tanh(np.abs(change).sum(2)) / 2).mean(1)
    best = (cost + _PRIOR * np.maximum(alone[rows].mean(2)[:, aus], 0).sum(1)).argmin()
    distance = np.where(np.arange(count) == best, -1, np.abs(change[best]).max(1))
    return rows[np.argsort(distance)[: (distance <= _ALIKE).sum()]]


def _doubt(faces: Faces, resting: Faces) -> np.ndarray:
    """1 for a face that is turned and focused as the `resting` ones are, and more for others, (N,)."""
    turn = np.linalg.norm(muscles.turn(faces.description) - muscles.turn(resting.description).mean(0), axis=1)
    sharpness, usual = (np.log(np.square(np.diff(f.edges)).sum((1, 2)) + 1e-6) for f in (faces, resting))
    return 1 + turn / _TURN + _BLUR * np.maximum(np.abs(sharpness - usual.mean()) - _USUAL_BLUR, 0)


def above_rest(weights: Weights, faces: Faces, alone: np.ndarray, visible: np.ndarray, named: np.ndarray) -> Levels:
    """The levels of one person's faces, with rest found apart for the brows, the eyes and the mouth.

    Args:
        weights: Those of `muscles`.
        faces: N faces.
        alone: Their levels against people at large, (N, AUS, 2).
        visible: Which parts can be seen, (N, 3).
        named: The faces that the user calls neutral, (N,). They are rest, whatever they look like.
    """
    levels, rest, rows = np.zeros_like(alone), np.zeros(len(PART_OF)), np.zeros(1, int)
    for part, clear in enumerate(visible.T):
        aus = np.equal(PART_OF, part)
        if not clear.any():
            continue
        told = (named & clear).any()
        rows = (
            np.flatnonzero(named & clear)
            if told
            else _resting(weights, faces, alone, _spread(np.flatnonzero(clear)), aus)
        )
        usual = Faces(*(field.mean(0, keepdims=True) for field in faces.at(rows)))
        # A face that never comes within what neutral faces span is acting all along.
        seems, span = np.median(alone[rows], axis=0), weights["population.least"][:, None]
        held = seems * np.clip(2 * (seems.mean(1, keepdims=True) / span - 1), 0, 1) * (not told)
        rest[aus], itself = (seems - held).mean(1)[aus], muscles.change(weights, usual, usual)
        for start in range(0, len(levels), _BLOCK):
            block = slice(start, start + _BLOCK)
            change = muscles.change(weights, faces.at(block), usual) - itself
            # A change must be larger to be believed when the pose or the focus is not the rest face's.
            doubt = _doubt(faces.at(block), faces.at(rows))[:, None, None]
            sure = (
                np.clip(np.abs(change).mean(2, keepdims=True) / weights["change.least"][None, :, None], 1, doubt)
                / doubt
            )
            levels[block, aus] = (change * sure + held)[:, aus]
    return Levels(levels, rest, int(rows[0]))
