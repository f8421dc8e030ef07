"""Face crops aligned by the eye centres and the inner upper lip."""

import dataclasses
import math

import numpy as np
from PIL import Image


@dataclasses.dataclass(frozen=True)
class Crop:
    """Where the alignment points land, in pixels.

    With `points=3` the transform is affine. With `points=2` it only rotates, scales and shifts
    the eyes into place, and `lip_row` is not used.
    """

    width: int
    height: int
    eye_row: float
    eye_distance: float
    lip_row: float
    points: int = 3

    def targets(self) -> np.ndarray:
        """Left eye, right eye and upper lip as (x, y), with pixel centres at whole numbers."""
        middle, half = (self.width - 1) / 2, self.eye_distance / 2
        return np.array([[middle - half, self.eye_row], [middle + half, self.eye_row], [middle, self.lip_row]])


def transform(crop: Crop, points: np.ndarray) -> np.ndarray:
    """The (2, 3) matrix from crop to image coordinates, given the image's points (3, 2)."""
    targets = crop.targets()
    if crop.points == 2:  # a third point at right angles to the eye line makes it a similarity
        points, targets = (np.array([a, b, a + (b - a)[::-1] * (-1, 1)]) for a, b, _ in (points, targets))
    return np.linalg.solve(np.column_stack([targets, np.ones(3)]), points).T


def align(image: np.ndarray, points: np.ndarray, crop: Crop, levels: list[int] | None = None) -> np.ndarray:
    """The aligned float32 crop of a grey image, or of bytes that index `levels`. A large face is averaged down."""
    matrix = transform(crop, points)
    corners = matrix @ np.array([[-1, -1, crop.width, crop.width], [-1, crop.height] * 2, [1] * 4])
    factor = max(int(math.sqrt(abs(np.linalg.det(matrix[:, :2])))), 1)
    low = np.floor(corners.min(1)).astype(int) - factor
    high = np.ceil(corners.max(1)).astype(int) + factor + 1
    size = np.array(image.shape[::-1])
    start, stop = np.clip(low, 0, size - 1), np.clip(high, 1, size)
    part = image[start[1] : stop[1], start[0] : stop[0]]
    window = Image.fromarray(part.astype(np.float32)) if levels is None else Image.fromarray(part).point(levels, "F")
    # Pillow puts pixel centres at halves.
    shift = matrix[:, 2] - start + 0.5 - matrix[:, :2].sum(1) / 2
    data = (np.column_stack([matrix[:, :2], shift]) / factor).ravel().tolist()
    warped = window.reduce(factor).transform(
        (crop.width, crop.height), Image.Transform.AFFINE, data, Image.Resampling.BILINEAR
    )
    return np.asarray(warped)
