"""Head pose taken out of a face track: steady alignment points, shapes, and geometric AU traces."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from jaxau.data import frame_rate
from jaxau.face import brows
from jaxau.face.tracks import KEPT, RIGID, Track, steadied
from jaxau.io.landmarks import MESH, from_shape

_AT = {point: i for i, point in enumerate(KEPT)}
_STEADY_SECONDS = 0.06
_LID_LEAK = 0.15  # the mesh sinks by about this share of a closing lid's travel, which seems to lift the brows


def _pick(points: np.ndarray, which: tuple[int, ...]) -> np.ndarray:
    return points[..., [_AT[point] for point in which], :]


def _similarity(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per-frame matrix (T, 3, 3) and shift (T, 1, 3) that best move `source` (T, P, 3) onto `target` (P, 3)."""
    middle = source.mean(1, keepdims=True)
    left, stretch, right = np.linalg.svd((source - middle).swapaxes(1, 2) @ (target - target.mean(0)))
    matrix = left @ right * (stretch.sum(1) / ((source - middle) ** 2).sum((1, 2)))[:, None, None]
    return matrix, target.mean(0) - middle @ matrix


def _frontal(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shapes (T, P, 3) in the head's own axes, in units of the distance between the outer eye corners.

    x runs to the image's right and y down the face. Also gives the matrix and shift that did it.
    """
    rigid = _pick(points, RIGID)
    matrix, shift = _similarity(rigid, rigid[0])
    usual = np.median(
        points[:: len(points) // 2000 + 1] @ matrix[:: len(points) // 2000 + 1] + shift[:: len(points) // 2000 + 1],
        axis=0,
    )
    left, right, top, bottom = _pick(usual, (33, 263, 10, 2))
    unit = np.linalg.norm(right - left)
    across = (right - left) / unit
    down = bottom - top - (bottom - top) @ across * across
    down /= np.linalg.norm(down)
    usual = (usual - (left + right) / 2) @ np.array([across, down, np.cross(across, down)]).T / unit
    matrix, shift = _similarity(rigid, _pick(usual, RIGID))
    return points @ matrix.astype(np.float32) + shift.astype(np.float32), matrix, shift


def shapes(track: Track) -> np.ndarray:
    """The pose-free shape of each frame, NaN where there is no face, (T, P, 3)."""
    found = track.seen
    result = np.full_like(track.points, np.nan)
    if found.any():
        result[found] = _frontal(track.points[found])[0]
    return result if np.isnan(track.time).any() else steadied(result)


def alignment_points(track: Track) -> np.ndarray:
    """Eye centres and inner upper lip, (T, 3, 2), in pixels.

    In a video they are the person's usual points, carried by the head's pose and smoothed a little,
    so that neither a blink nor a smile moves the crop.
    """
    found = track.seen
    groups = tuple([_AT[point] for point in group] for group in MESH)
    rate = frame_rate(track.time) if np.isfinite(track.time).all() else None
    points = from_shape(track.points, groups)[..., :2]
    if rate and found.any():
        frontal, matrix, shift = _frontal(track.points[found])
        points[found] = ((np.median(from_shape(frontal, groups), axis=0) - shift) @ np.linalg.inv(matrix))[..., :2]
        edges = np.flatnonzero(np.diff(found, prepend=False, append=False))
        for start, stop in zip(edges[::2], edges[1::2]):
            points[start:stop] = gaussian_filter1d(points[start:stop], _STEADY_SECONDS * rate, axis=0, mode="nearest")
    return points


def traces(track: Track) -> dict[str, np.ndarray]:
    """Geometric estimates of AUs: distances on the face that grow as each acts. They are not FACS intensities."""
    shape, edges = shapes(track), np.nan_to_num(track.edges.astype(np.float32))
    # The most typical frame is sharper than an average over frames with brows at several heights.
    typical = edges[np.einsum("tbs,bs->tb", edges, edges.sum(0)).argmax(0), np.arange(len(brows.SPOTS))]
    drop = brows.drop(edges, typical[None])
    drop = drop if np.isnan(track.time).any() else steadied(drop)

    def x(*points: int) -> np.ndarray:
        return _pick(shape, points)[..., 0].mean(1)

    def y(*points: int) -> np.ndarray:
        return _pick(shape, points)[..., 1].mean(1)

    closure = y(160, 159, 158, 387, 386, 385) - y(144, 145, 153, 373, 374, 380)
    inner = -y(*brows.SPOTS[0], *brows.SPOTS[1]) - drop[:, :2].mean(1) - _LID_LEAK * closure
    outer = -y(*brows.SPOTS[2], *brows.SPOTS[3]) - drop[:, 2:].mean(1) - _LID_LEAK * closure
    return {
        "AU1": inner,
        "AU2": outer,
        "AU4": -inner,
        "AU12": (x(291) - x(61)) / 2 - y(61, 291),
        "AU25": y(14, 87, 317) - y(13, 82, 312),
        "AU26": y(152, 199) - y(2),
        "AU43": closure,
        "AU45": closure,
    }


def displacements(track: Track) -> np.ndarray:
    """The SVM-HMM's features: points and distances against the first face, and against the frame before."""
    moving = shapes(track)[:, len(RIGID) :, :2].reshape(len(track.points), -1)
    state = np.column_stack([moving, *traces(track).values()])
    first = state[np.isfinite(state[:, 0]).argmax()]
    return np.column_stack([state - first, np.nan_to_num(np.diff(state, axis=0, prepend=state[:1]))])
