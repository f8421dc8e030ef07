"""Feature recipes. A model file keeps its recipe, so that prediction repeats it exactly."""

import dataclasses
from typing import Self

import numpy as np
from skimage.filters import gaussian

from jaxau.features import gabor, lbp
from jaxau.features.align import Crop

__all__ = ["LBP", "Gabor", "Geometry", "Muscles", "Recipe", "Table", "Traces"]


@dataclasses.dataclass(frozen=True)
class LBP:
    """59-bin LBP histograms on a 10 x 10 grid over the aligned face.

    Attributes:
        crop: The alignment.
        cell: Pixels on a region's side.
        rows: Rows of regions kept from the top; 5 is the upper face.
        blur: Standard deviation of a Gaussian that calms noise first, in pixels.
    """

    crop: Crop = dataclasses.field(default_factory=lambda: Crop(120, 120, 36.0, 48.0, 88.0))
    cell: int = 12
    rows: int = 10
    blur: float = 1.2

    @classmethod
    def paper(cls, upper_face: bool = True) -> Self:
        """The features of Rudovic et al."""
        return cls(rows=5 if upper_face else 10, blur=0.0)

    def compute(self, crops: np.ndarray) -> np.ndarray:
        """Counts (N, R, 59) of crops (N, H, W)."""
        crops = gaussian(crops, self.blur, truncate=2.5, channel_axis=0, preserve_range=True) if self.blur else crops
        return np.asarray(lbp.histograms(crops, self.cell))[:, : self.rows * (self.crop.width // self.cell)]


@dataclasses.dataclass(frozen=True)
class Gabor:
    """Magnitudes of 5 scales and 8 orientations, averaged over 8 x 8 blocks and raised to `power`.

    A power of 0 takes the logarithm. With `contrast`, each crop is first scaled to one standard deviation,
    so that exposure does not count.
    """

    crop: Crop = dataclasses.field(default_factory=lambda: Crop(96, 120, 37.5, 46.5, 90.0))
    power: float = 0.0
    contrast: bool = True

    @classmethod
    def paper(cls, points: int = 3) -> Self:
        """The features of Gehrig et al., aligned by 3 points or by the eyes alone."""
        return cls(dataclasses.replace(cls().crop, points=points), power=0.25, contrast=False)

    def compute(self, crops: np.ndarray) -> np.ndarray:
        """Features (N, D) of crops (N, H, W)."""
        crops = crops / (crops.std((1, 2), keepdims=True) + 1) if self.contrast else crops
        pooled = np.asarray(gabor.magnitudes(crops)).reshape(len(crops), -1)
        return pooled ** np.float32(self.power) if self.power else np.log(pooled + np.float32(3e-4))


@dataclasses.dataclass(frozen=True)
class Geometry:
    """Displacements and speeds of tracked points, with head pose taken out."""


@dataclasses.dataclass(frozen=True)
class Traces:
    """Geometric estimates of AU1, 2, 4, 12, 25, 26, 43 and 45 from the face track."""


@dataclasses.dataclass(frozen=True)
class Muscles:
    """The built-in model's level of each AU, in units of grade A, and the head's yaw, pitch and roll."""


@dataclasses.dataclass(frozen=True)
class Table:
    """A table's own columns, and the tool that wrote them."""

    tool: str = "table"


Recipe = LBP | Gabor | Geometry | Muscles | Traces | Table
