"""The head's own axes, which take pose out of a mesh."""

from typing import Any

import numpy as np

_RIGHT, _LEFT = np.array([33, 133, 226, 234, 127, 21]), np.array([263, 362, 446, 454, 356, 251])
_TOP, _BOTTOM = np.array([10, 109, 338, 162, 389]), np.array([2, 98, 327, 93, 323])
_CENTRE = np.array([6, 168, 197, 195, 243, 463, 226, 446])
_ORIGIN = np.array([[[0, -0.04, 0.175]]], np.float32)  # the middle of the eye corners, seen from the centre


def frontal(points: Any) -> tuple[Any, Any]:
    """Meshes (N, P, 3) in the head's axes, and its yaw, pitch and roll in degrees (N, 3). NumPy or JAX arrays.

    x runs to the person's left, y down and z back. The unit is about the distance between the outer eye corners.
    Yaw is positive to the person's left, pitch upward, and roll toward their left shoulder.
    """
    xp = points.__array_namespace__()
    across = points[:, _LEFT].mean(1) - points[:, _RIGHT].mean(1)
    width = xp.linalg.norm(across, axis=1, keepdims=True)
    across = across / width
    down = points[:, _BOTTOM].mean(1) - points[:, _TOP].mean(1)
    down = down - (down * across).sum(1, keepdims=True) * across
    down = down / xp.linalg.norm(down, axis=1, keepdims=True)
    back = xp.cross(across, down)
    shape = (points - points[:, _CENTRE].mean(1, keepdims=True)) @ xp.stack([across, down, back], 2)
    angles = xp.arcsin(across[:, 2]), xp.arctan2(-down[:, 2], back[:, 2]), xp.arctan2(across[:, 1], across[:, 0])
    return shape * 1.2 / width[:, None] - _ORIGIN, xp.degrees(xp.stack(angles, 1))
