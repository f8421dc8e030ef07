"""The photographed people, and the triangles that carry their skin."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from scipy.spatial import Delaunay

from jaxau.face import find_face, frontal
from jaxau.io.picture import Picture

OVAL = [10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377]
OVAL += [152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109]
# Rings of each lip from the opening outward, each from the person's right corner to the left.
UPPER_LIP = np.array(
    [
        [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308],
        [62, 183, 42, 41, 38, 12, 268, 271, 272, 407, 292],
        [76, 184, 74, 73, 72, 11, 302, 303, 304, 408, 306],
        [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291],
    ]
)
LOWER_LIP = np.array(
    [
        [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308],
        [62, 96, 89, 179, 86, 15, 316, 403, 319, 325, 292],
        [76, 77, 90, 180, 85, 16, 315, 404, 320, 307, 306],
        [61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291],
    ]
)
# The left eye's and the right's, from the outer corner. The upper lid has its margin and two rings above.
UPPER_LID = np.array(
    [
        [[466, 388, 387, 386, 385, 384, 398], [467, 260, 259, 257, 258, 286, 414], [342, 445, 444, 443, 442, 441, 413]],
        [[246, 161, 160, 159, 158, 157, 173], [247, 30, 29, 27, 28, 56, 190], [113, 225, 224, 223, 222, 221, 189]],
    ]
)
LOWER_LID = np.array([[249, 390, 373, 374, 380, 381, 382], [7, 163, 144, 145, 153, 154, 155]])
EYE_CORNERS = np.array([[263, 362], [33, 133]])
BROWS = np.array([[336, 296, 334, 293, 300, 276, 283, 282, 295, 285], [107, 66, 105, 63, 70, 46, 53, 52, 65, 55]])
IRISES = (473, 468)


class Person(NamedTuple):
    """One person's neutral and smiling photographs."""

    number: int
    photos: np.ndarray  # (2, H, W, 3)
    points: np.ndarray  # the mesh in each, with two rings around it, in pixels, (2, V, 2)
    shapes: np.ndarray  # the mesh in the head's axes, (2, 478, 3)


def ringed(points):
    """A mesh with two rings of points around it, which carry hair, ears and background."""
    oval = points[OVAL]
    middle = oval.mean(0)
    behind = np.array([0, 0, np.ptp(oval[:, 0])])[: points.shape[1]]
    return np.vstack([points, *(middle + (oval - middle) * k + behind * z for k, z in ((1.25, 0.3), (2.7, 0.35)))])


def london(folder):
    """Each person of the London Set, and their mirror image."""
    people = []
    for number, paths in enumerate(zip(*(sorted((folder / kind).glob("*.jpg")) for kind in ("neutral", "smiling")))):
        for turn in (Image.Image.copy, ImageOps.mirror):
            photos = np.array([turn(Image.open(path)) for path in paths])
            points = np.array([find_face(Picture(None, lambda _, p=photo: p)).points for photo in photos])
            people.append(Person(number, photos, np.array([ringed(p[:, :2]) for p in points]), frontal(points)[0]))
    return people


def triangles(people):
    """Triangles over the mean smile, whose parted lips keep them from joining one lip to the other."""
    mean = ringed(np.mean([person.shapes[1] for person in people], 0))[:, :2]
    skin = np.delete(np.arange(len(mean)), range(468, 478))
    return skin[Delaunay(mean[skin]).simplices]
