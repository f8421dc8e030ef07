"""The built-in model's own weights, which the scripts in `experiments/` rebuild."""

import functools
from pathlib import Path

import numpy as np

from jaxau.core.mlp import Weights

FOLDER = Path(__file__).parent


@functools.cache
def load(folder: Path = FOLDER) -> dict[str, np.ndarray]:
    """All the arrays in a folder's weight files."""
    found: dict[str, np.ndarray] = {}
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as file:
            found |= {name: values.astype(np.float32) for name, values in file.items()}
    return found


def save(folder: Path, weights: Weights) -> None:
    """Write a file for each network. The large arrays are kept in half precision."""
    for network in {name.split(".")[0] for name in weights}:
        own = {name: np.asarray(values) for name, values in weights.items() if name.startswith(f"{network}.")}
        own = {name: values.astype(np.float16 if values.size > 4096 else np.float32) for name, values in own.items()}
        np.savez_compressed(folder / f"{network}.npz", allow_pickle=False, **own)
