"""Turned squares in a picture, and the crops of them that the networks read."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from jaxau.io.picture import Picture


class Square(NamedTuple):
    """Points are complex, x + iy, with pixel centres at halves. `side` runs along the square's top edge."""

    centre: complex
    side: complex

    def place(self, shares: np.ndarray) -> np.ndarray:
        """The picture's points at complex `shares` of the square's side from its top left corner."""
        return self.centre + (shares - (0.5 + 0.5j)) * self.side

    def in_pixels(self, points: np.ndarray) -> np.ndarray:
        """Points (P, 3) in sides of the square, with depth, as the picture's."""
        flat = self.place(points[:, 0] + 1j * points[:, 1])
        return np.column_stack([flat.real, flat.imag, points[:, 2] * abs(self.side)])

    def distance(self, other: "Square") -> float:
        """How far the squares differ in place, size and turn, in sides."""
        return max(abs(self.centre - other.centre), abs(self.side - other.side) / 2) / abs(self.side)

    def overlaps(self, other: "Square") -> bool:
        """Whether both are around the same face."""
        return abs(self.centre - other.centre) < 0.3 * max(abs(self.side), abs(other.side))


def around(points: np.ndarray) -> Square:
    """The square in which the mesh network expects this mesh (P, 3): level with the eyes, and half as large again."""
    flat = points[:, 0] + 1j * points[:, 1]
    level = complex((flat[263] - flat[33]) / abs(flat[263] - flat[33]))
    upright = flat / level
    low, high = complex(upright.real.min(), upright.imag.min()), complex(upright.real.max(), upright.imag.max())
    return Square((low + high) / 2 * level, 1.5 * max((high - low).real, (high - low).imag) * level)


def _span(middle: float, reach: float, limit: int, factor: int) -> tuple[int, int]:
    """A range around `middle` within `limit`, such as `Picture.window` can average down by `factor`."""
    start = min(max(int(middle - reach), 0), limit - 1)
    stop = min(max(int(middle + reach), start + 1), limit)
    if factor == 1:
        return start, stop
    length = min(((stop - start) // (16 * factor) + 1) * 16 * factor, limit - limit % (2 * factor))  # few lengths
    start = min(start, limit - length) // 2 * 2
    return start, start + length


def crop(picture: Picture, square: Square, size: int) -> np.ndarray:
    """The square as RGB bytes (size, size, 3), black beyond the picture. A large square is averaged down."""
    reach = (abs(square.side.real) + abs(square.side.imag)) / 2 + 2
    factor = max(min(round(abs(square.side) / size), min(picture.shape) // 2), 1)
    left, right = _span(square.centre.real, reach, picture.shape[1], factor)
    top, bottom = _span(square.centre.imag, reach, picture.shape[0], factor)
    across = square.side / size / factor
    corner = (square.centre - complex(left, top)) / factor - across * (1 + 1j) * size / 2
    matrix = (across.real, -across.imag, corner.real, across.imag, across.real, corner.imag)
    window = Image.fromarray(picture.window(left, top, right, bottom, factor))
    return np.asarray(window.transform((size, size), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR))
