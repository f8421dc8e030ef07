"""The detector, mesh and iris networks, with the crops that each expects."""

import functools
import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from jaxau.face import weights

EYES = (
    (33, 7, 163, 144, 145, 153, 154, 155, 133, 246, 161, 160, 159, 158, 157, 173),
    (263, 249, 390, 373, 374, 380, 381, 382, 362, 466, 388, 387, 386, 385, 384, 398),
)
"""The mesh points that the iris network refines: outer corner, lower lid, inner corner, upper lid."""

_ANCHORS = np.concatenate(
    [np.repeat((np.mgrid[:n, :n][::-1].reshape(2, -1).T + 0.5) * 128 / n, k, axis=0) for n, k in ((16, 2), (8, 6))]
)


class Square(NamedTuple):
    """A turned square in the image. Points are complex, x + iy; `side` runs along its top edge."""

    centre: complex
    side: complex


class Network:
    """One LiteRT model, run on one thread."""

    def __init__(self, content: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(model_content=content, num_threads=1)
        self._interpreter.allocate_tensors()
        (details,) = self._interpreter.get_input_details()
        self._input, self.size = details["index"], int(details["shape"][1])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        self._interpreter.set_tensor(self._input, pixels[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index).ravel() for index in self._outputs]


def _crop(image: np.ndarray, square: Square, size: int, mirror: bool = False) -> np.ndarray:
    """The square as float32 RGB in [0, 1], (size, size, 3); black beyond the image."""
    reach = (abs(square.side.real) + abs(square.side.imag)) / 2 + 2
    x, y, (height, width) = square.centre.real, square.centre.imag, image.shape[:2]
    left, top = min(max(int(x - reach), 0), width - 1), min(max(int(y - reach), 0), height - 1)
    window = image[top : max(int(y + reach), top + 1), left : max(int(x + reach), left + 1)]
    factor = max(int(abs(square.side) / size / 1.5), 1)
    down = square.side * 1j / size / factor
    across = square.side / size / factor * (-1 if mirror else 1)
    corner = (square.centre - complex(left, top)) / factor - (across + down) * size / 2
    matrix = (across.real, down.real, corner.real, across.imag, down.imag, corner.imag)
    source = Image.fromarray(window).reduce(factor)
    crop = source.transform((size, size), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return np.multiply(np.asarray(crop), np.float32(1 / 255))


def _placed(points: np.ndarray, square: Square, size: int) -> np.ndarray:
    """Crop pixels (P, 3) as image pixels."""
    flat = square.centre + ((points[:, 0] + 1j * points[:, 1]) / size - (0.5 + 0.5j)) * square.side
    return np.column_stack([flat.real, flat.imag, points[:, 2] * abs(square.side) / size])


def square_around(mesh: np.ndarray) -> Square:
    """Where to look for this face in the next frame."""
    flat = mesh[:, 0] + 1j * mesh[:, 1]
    level = (flat[263] - flat[33]) / abs(flat[263] - flat[33])
    upright = flat / level
    low, high = complex(upright.real.min(), upright.imag.min()), complex(upright.real.max(), upright.imag.max())
    return Square((low + high) / 2 * level, 1.5 * max((high - low).real, (high - low).imag) * level)


class Networks:
    """The three networks. Not to be shared between threads."""

    def __init__(self) -> None:
        contents = weights.load()
        self.detector, self.mesh, self.iris = (Network(contents[name]) for name in weights.HASHES)

    def _detect_in(self, image: np.ndarray, view: Square) -> list[tuple[float, Square]]:
        boxes, logits = self.detector(_crop(image, view, 128) * 2 - 1)
        found = []
        for i in np.flatnonzero(logits > 0):
            box = boxes.reshape(-1, 8, 2)[i] @ (1, 1j)
            centre = view.centre + ((box[0] + _ANCHORS[i] @ (1, 1j)) / 128 - (0.5 + 0.5j)) * view.side
            level = (box[3] - box[2]) / abs(box[3] - box[2])
            found.append((logits[i], Square(centre, 1.5 * box[1].real / 128 * view.side * level)))
        return found

    def detect(self, image: np.ndarray, closely: bool = False) -> list[Square]:
        """Squares around likely faces. `closely` also searches overlapping tiles, for small faces."""
        height, width = image.shape[:2]
        views = [Square(complex(width, height) / 2, max(width, height))]
        side = max(width, height) * 0.4
        if closely and side >= 128:
            xs, ys = (
                np.linspace(side / 2, n - side / 2, max(math.ceil(1.6 * (n / side - 1)) + 1, 1))
                for n in (width, height)
            )
            views += [Square(complex(x, y), side) for x in xs for y in ys]
        kept: list[Square] = []
        for view in views:
            for _, square in sorted(self._detect_in(image, view), key=lambda found: -found[0]):
                if not any(same_place(square, other) for other in kept):
                    kept.append(square)
        return kept

    def landmarks(self, image: np.ndarray, square: Square) -> np.ndarray | None:
        """The 468 mesh points (x, y, depth) in pixels, or None if the square holds no face."""
        points, presence = self.mesh(_crop(image, square, 192))
        return _placed(points.reshape(-1, 3), square, 192) if presence[0] > 0 else None

    def refine_eyes(self, image: np.ndarray, mesh: np.ndarray) -> np.ndarray:
        """The mesh with eyelids that can close, which the mesh network's own never do."""
        mesh = mesh.copy()
        for eye, mirror in zip(EYES, (False, True)):
            outer, inner = (complex(*mesh[i, :2]) for i in (eye[0], eye[8]))
            square = Square((outer + inner) / 2, 2.3 * (outer - inner if mirror else inner - outer))
            points = self.iris(_crop(image, square, 64, mirror))[0].reshape(-1, 3)[:16]
            points[:, 0] = 64 - points[:, 0] if mirror else points[:, 0]
            mesh[list(eye), :2] = _placed(points, square, 64)[:, :2]
        return mesh


def same_place(one: Square, other: Square) -> bool:
    """Whether two squares are around the same face."""
    return abs(one.centre - other.centre) < 0.3 * max(abs(one.side), abs(other.side))


@functools.cache
def networks() -> Networks:
    """The networks, loaded once."""
    return Networks()
