"""The ICT rig's muscle shapes, carried over to the mesh's points."""

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from faces.photos import LOWER_LID, LOWER_LIP, UPPER_LID, UPPER_LIP

# The mesh points that match the usual 68 landmarks: jaw, brows, nose, eyes and lips.
_MATCHES = [127, 234, 93, 58, 172, 136, 149, 148, 152, 377, 378, 365, 397, 288, 323, 454, 356]
_MATCHES += [70, 63, 105, 66, 107, 336, 296, 334, 293, 300, 168, 197, 5, 4, 75, 97, 2, 326, 305]
_MATCHES += [33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380]
_MATCHES += [61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181]


def load(path, mean):
    """Each named shape's offsets (478, 3), and those of the 30 identity modes, for a mean neutral mesh."""
    rig = np.load(path)
    marks = rig["landmarks68"][: len(_MATCHES)]
    unit = np.array([1, -1, -1]) / np.linalg.norm(rig["neutral"][marks[45]] - rig["neutral"][marks[36]])
    vertices = rig["neutral"] * unit
    wanted = RBFInterpolator(mean[_MATCHES, :2], vertices[marks] - mean[_MATCHES], smoothing=1e-4)(mean[:, :2]) + mean
    # Closed lips touch, and lids nearly do: look a little way into each, so as not to land on the other.
    for points, step in (
        (UPPER_LIP[:2, 1:-1], -0.02),
        (LOWER_LIP[:2, 1:-1], 0.025),
        (UPPER_LID[:, 0], -0.01),
        (LOWER_LID, 0.01),
    ):
        wanted[points, 1] += step
    wanted[:, 2] -= 0.03  # the skin in front, not the lining of lips and lids
    nearest = KDTree(vertices * (1, 1, 0.3)).query(wanted * (1, 1, 0.3), 3)[1]
    shapes, identities = ((rig[name] * unit)[:, nearest].mean(2) for name in ("expressions", "identities"))
    shapes[:, 468:] = 0  # eyeballs stay in their sockets
    return dict(zip(rig["expression_names"].tolist(), shapes)), identities
