"""Feature recipes. A model file keeps its recipe, so that prediction repeats it exactly."""

import dataclasses
from typing import Any, Self

import numpy as np
from skimage.filters import gaussian

from jaxau.features import gabor, lbp
from jaxau.features.align import Crop

__all__ = ["LBP", "BuiltIn", "Gabor", "Geometry", "Recipe", "Table", "Traces"]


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


def _evenly_exposed(crops: np.ndarray) -> np.ndarray:
    return crops / (crops.std((1, 2), keepdims=True) + 1)


def _logarithm(magnitudes: Any) -> np.ndarray:
    return np.log(np.asarray(magnitudes) + np.float32(3e-4))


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
        pooled = np.asarray(gabor.magnitudes(_evenly_exposed(crops) if self.contrast else crops))
        return (pooled ** np.float32(self.power) if self.power else _logarithm(pooled)).reshape(len(crops), -1)


@dataclasses.dataclass(frozen=True)
class Geometry:
    """Displacements and speeds of tracked points, with head pose taken out."""


@dataclasses.dataclass(frozen=True)
class Traces:
    """Geometric estimates of AU1, 2, 4, 12, 25, 26, 43 and 45 from the face track."""


@dataclasses.dataclass(frozen=True)
class BuiltIn:
    """What the built-in model reads in a face, and then its texture. Models trained on these start from that model.

    The texture is Gabor magnitudes, averaged over two scales and over the face's two halves. Finer detail
    adds little, and would let a model file resemble its trainees.

    Attributes:
        otherwise: The recipe that `extract` takes for photographs, and where the tracker misses given landmarks.
        crop: The alignment.
    """

    otherwise: LBP | Gabor | None = None
    crop: Crop = dataclasses.field(default_factory=lambda: Gabor().crop)

    def compute(self, crops: np.ndarray) -> np.ndarray:
        """The texture (N, 720) of crops (N, H, W): 8 orientations by 15 rows by 6 columns."""
        pooled = _logarithm(gabor.magnitudes(_evenly_exposed(crops), (1, 3))).mean(1)
        mirrored = np.roll(pooled[:, ::-1, :, ::-1], 1, axis=1)  # a mirror turns orientation t into pi - t
        return (pooled + mirrored)[..., : pooled.shape[3] // 2].reshape(len(crops), -1) / 2


def texture_blur(blocks: float) -> np.ndarray:
    """The matrix (720, 720) that smooths `BuiltIn`'s texture over the face, by a Gaussian of so many blocks."""
    down, across = (gaussian(np.eye(n, dtype=np.float32), (blocks, 0), mode="reflect") for n in (15, 6))
    return np.kron(np.eye(gabor.ORIENTATIONS, dtype=np.float32), np.kron(down, across))


@dataclasses.dataclass(frozen=True)
class Table:
    """A table's own columns, and the tool that wrote them."""

    tool: str = "table"


Aligned = LBP | Gabor | BuiltIn
"""The recipes that read aligned crops."""

Recipe = Aligned | Geometry | Traces | Table
