"""Brow heights refined from the picture, since the mesh follows only part of a brow's travel."""

import numpy as np

SPOTS = ((107, 55), (336, 285), (63, 53, 70, 46), (293, 283, 300, 276))
"""Mesh points around the inner and then the outer end of each brow."""

SAMPLES = 32
STEP = 0.01  # between samples, in distances between the outer eye corners
_REACH = 8  # samples that a brow may be from where the mesh puts it
_GRID = STEP * (1j * (np.arange(SAMPLES) - (SAMPLES - 1) / 2)[:, None] + 1.5 * np.arange(-2.5, 3)[None])


def profiles(image: np.ndarray, mesh: np.ndarray) -> np.ndarray:
    """Brightness down a narrow strip through each spot, (4, SAMPLES)."""
    flat = mesh[:, 0] + 1j * mesh[:, 1]
    across = (flat[263] - flat[33]) * np.linalg.norm(mesh[263] - mesh[33]) / abs(flat[263] - flat[33])
    places = np.array([flat[list(spot)].mean() for spot in SPOTS])[:, None, None] + across * _GRID
    column = np.clip(places.real.astype(int), 0, image.shape[1] - 1)
    row = np.clip(places.imag - 0.5, 0, image.shape[0] - 2)
    above, share = row.astype(int), row % 1
    return (image[above, column, 1] * (1 - share) + image[above + 1, column, 1] * share).mean(2)


def shifts(strips: np.ndarray, found: np.ndarray) -> np.ndarray:
    """How far down each brow lies from its usual place on the mesh, (T, 4), given strips (T, 4, SAMPLES)."""
    edges = np.gradient(np.log(strips.astype(np.float32) + 10), axis=2)
    edges = (edges - edges.mean(2, keepdims=True)) * np.hanning(SAMPLES).astype(np.float32) ** 0.5
    edges /= np.linalg.norm(edges, axis=2, keepdims=True) + 1e-6
    # The most typical frame is sharper than an average over frames with brows at several heights.
    typical = np.einsum("tbs,bs->tb", edges, edges[found].sum(0)).argmax(0)
    usual = np.pad(edges[typical, np.arange(len(SPOTS))], ((0, 0), (_REACH, _REACH)))
    match = np.einsum("tbs,bks->tbk", edges, np.lib.stride_tricks.sliding_window_view(usual, SAMPLES, axis=1)[:, ::-1])
    best = match[..., 1:-1].argmax(2)[..., None] + 1
    before, at, after = (np.take_along_axis(match, best + k, 2)[..., 0] for k in (-1, 0, 1))
    between = np.clip((before - after) / np.minimum(2 * (before + after - 2 * at), -1e-6), -1, 1)
    return np.where(at > 0.5, (best[..., 0] + between - _REACH) * STEP, 0)
