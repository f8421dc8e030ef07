"""One person's AU levels above their own rest face, which may differ only so far from that of people at large."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jaxau.core.mlp import Weights
from jaxau.face import muscles
from jaxau.face.muscles import PART_OF, Faces

_CANDIDATES = 48  # frames that are tried as the rest face
_PRIOR = 0.15  # the cost of each level at which a candidate would be read in a stranger
_TIE = 0.05  # candidates whose costs differ by about this share the choice
_ALIKE = 0.4  # frames within about this many levels of a chosen one are averaged with it
_TURN, _USUAL_TURN = 16, 4  # degrees from the rest face's pose that add 1 to the doubt, beyond the pose's own jitter
_BLUR, _USUAL_BLUR = 12, 0.25  # the doubt for each fall in log sharpness, beyond what video usually has
_BLOCK = 4096


class Levels(NamedTuple):
    """What `above_rest` finds in N faces."""

    levels: np.ndarray  # (N, AUS, 2)
    rest: np.ndarray  # the rest face as people at large would read it, less what counts as acting, (AUS,)
    rest_row: int  # a face whose mouth is at rest


def _sharpness(faces: Faces) -> np.ndarray:
    return np.log(np.square(np.diff(faces.edges)).sum((1, 2)) + 1e-6)


def _blur(sharpness: np.ndarray, usual: float) -> np.ndarray:
    return _BLUR * np.maximum(usual - sharpness - _USUAL_BLUR, 0)


def _resting(weights: Weights, faces: Faces, alone: np.ndarray, aus: np.ndarray) -> np.ndarray:
    """How much each of N faces counts toward the rest of one part of the face, (N,).

    Nothing lies below rest, many frames are near it, and it looks neutral and is in focus.
    """
    rows, count = np.arange(len(alone)), len(alone)
    change = muscles.change(weights, faces.at(np.tile(rows, count)), faces.at(np.repeat(rows, count)), rested=0)
    change = change.mean(2)[:, aus].reshape(count, count, -1)
    cost = (np.maximum(-change, 0).sum(2) + np.tanh(np.abs(change).sum(2)) / 2).mean(1)
    cost += _PRIOR * np.maximum(alone.mean(2)[:, aus], 0).sum(1)
    blur = 2 * _blur(sharpness := _sharpness(faces), np.quantile(sharpness, 0.75))
    alike = special.softmax(-np.square(np.abs(change).max(2) / _ALIKE) - blur[None], axis=1)
    return special.softmax(-cost / _TIE - blur) @ alike


def _doubt(faces: Faces, resting: Faces, shares: np.ndarray) -> np.ndarray:
    """1 for a face that is turned and focused as the `resting` ones are, and more for others, (N,)."""
    turn = np.linalg.norm(muscles.turn(faces.description) - (shares @ muscles.turn(resting.description))[None], axis=1)
    return 1 + np.maximum(turn - _USUAL_TURN, 0) / _TURN + _blur(_sharpness(faces), shares @ _sharpness(resting))


def above_rest(weights: Weights, faces: Faces, alone: np.ndarray, visible: np.ndarray, named: np.ndarray) -> Levels:
    """The levels of one person's faces, with rest found apart for the brows, the eyes and the mouth.

    Args:
        weights: Those of `muscles`.
        faces: N faces.
        alone: Their levels against people at large, (N, AUS, 2).
        visible: Which parts can be seen, (N, 3).
        named: The faces that the user calls neutral, (N,). They are rest, whatever they look like.
    """
    levels, rest, row = np.zeros_like(alone), np.zeros(len(PART_OF)), 0
    for part, clear in enumerate(visible.T):
        aus, told = np.equal(PART_OF, part), (named & clear).any()
        if not len(rows := np.flatnonzero(named & clear if told else clear)):
            continue
        # Each candidate is the mean of two frames in a row, of which one was read mirrored.
        first = np.linspace(0, len(rows) - 1, min(len(rows), _CANDIDATES)).astype(int)
        pairs = rows[np.minimum([first, first + 1], len(rows) - 1)]
        candidates, seems = Faces(*(field.mean(0) for field in faces.at(pairs))), alone[pairs].mean(0)
        shares = np.full(len(first), 1 / len(first), np.float32) if told else _resting(weights, candidates, seems, aus)
        usual, seems = (
            Faces(*(np.tensordot(shares, field, 1)[None] for field in candidates)),
            np.tensordot(shares, seems, 1),
        )
        # A face that never comes within what neutral faces span is acting all along.
        beyond = seems.mean(1, keepdims=True) / weights["population.span"][:, None] - 1
        held = seems * np.clip(2 * beyond, 0, 1) * (not told)
        rest[aus], row = (seems - held).mean(1)[aus], int(pairs[0, shares.argmax()])
        for start in range(0, len(levels), _BLOCK):
            block = faces.at(slice(start, start + _BLOCK))
            change = muscles.change(weights, block, usual) - muscles.change(weights, usual, usual)
            # When the pose or the focus is not the rest face's, a change counts fully only from `doubt` times grade A.
            doubt = _doubt(block, candidates, shares)[:, None, None]
            size = np.abs(change).mean(2, keepdims=True) / weights["change.least"][None, :, None]
            levels[start : start + _BLOCK, aus] = (change * (np.clip(size, 1, doubt) / doubt) ** 2 + held)[:, aus]
    return Levels(levels, rest, row)
