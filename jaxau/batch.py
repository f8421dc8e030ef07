"""Sequences of any lengths as one pytree of arrays."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core.arrays import bucket, static, traced
from jaxau.core.calibration import People
from jaxau.errors import InputError

__all__ = ["Batch", "Frames", "as_batch", "inner_folds", "pack"]


class Frames(NamedTuple):
    """N frames end to end. Padding trails them, with no evidence and no links."""

    features: Array  # (N, D), or histograms (N, R, B)
    link: Array  # the frame continues the one before, (N,)
    people: People


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """B sequences laid end to end, so that none is padded to the longest. `pack` makes one.

    Attributes:
        frames: Their features, links and people.
        target: Each frame's label, NaN where not coded, (N,); or the states that it allows, (N, S).
        sequence: Which sequence each frame is from, -1 on padding, (N,).
        starts: Where each sequence begins among the frames, (B,).
        lengths: (B,).
        longest: T.
        narrow: The features are uint8 histograms whose regions sum to at most 255, which is quickest.
    """

    frames: Frames
    target: Array
    sequence: Array
    starts: Array
    lengths: Array
    longest: int = static()
    narrow: bool = static()

    def __repr__(self) -> str:
        return f"Batch({len(self.lengths)} sequences of up to {self.longest} frames, features {self.shape})"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one frame's features."""
        return self.frames.features.shape[1:]

    @property
    def labels(self) -> Array:
        """The labels as `padded` gives them; -1 where not coded."""
        return self.padded(self.target if self.target.ndim == 2 else jnp.nan_to_num(self.target, nan=-1))

    def padded(self, values: Array, fill: float = -1) -> Array:
        """Values of the frames (N, ...) as (B, T, ...), with `fill` past each sequence's end."""
        return _padded(values, self.starts, self.lengths, self.longest, fill)

    def split(self, values: Any) -> list[np.ndarray]:
        """Values of the frames (N, ...) as one NumPy array for each sequence."""
        values = np.asarray(values)
        return [values[start : start + length] for start, length in zip(*jax.device_get((self.starts, self.lengths)))]

    def per_frame(self, flags: Any, name: str) -> Array:
        """One flag for each sequence as one for each frame. `name` is the argument that they came in."""
        xp: Any = jnp if traced(flags, self) else np
        flags = xp.asarray(flags)
        if flags.shape != self.lengths.shape or flags.dtype != bool:
            raise InputError(
                f"{name} is {flags.dtype} of shape {flags.shape}. Give one True or False for each of the "
                f"{len(self.lengths)} sequences, and use jax.vmap for several folds."
            )
        return flags[self.sequence] & (self.sequence >= 0)


@jax.jit(static_argnums=(3, 4))
def _padded(values: Array, starts: Array, lengths: Array, longest: int, fill: float) -> Array:
    step = jnp.arange(longest)[None]
    real = (step < lengths[:, None]).reshape(len(starts), longest, *[1] * (values.ndim - 1))
    return jnp.where(real, values[jnp.minimum(starts[:, None] + step, len(values) - 1)], fill)


def _features(xs: Sequence[Any]) -> list[np.ndarray]:
    found = [x[:, None] if x.ndim == 1 else x for x in map(np.asarray, xs)]
    if not found:
        raise InputError("xs holds no sequence.")
    for i, x in enumerate(found):
        if x.ndim not in (2, 3) or not x.size or x.dtype.kind not in "buif":
            raise InputError(
                f"xs[{i}] is {x.dtype} of shape {x.shape}. Give a list of numeric arrays, each (frames, columns) "
                "or (frames, regions, bins). For one sequence, write [x]."
            )
        if x.shape[1:] != found[0].shape[1:]:
            raise InputError(f"xs[{i}] has features of shape {x.shape[1:]}, but xs[0] has {found[0].shape[1:]}.")
    return found


def _target(y: Any, frames: int, number: int) -> np.ndarray:
    y = np.full(frames, np.nan) if y is None else np.asarray(y)
    if y.dtype.kind not in "buif" or y.shape[:1] != (frames,) or y.ndim > 1 + (y.dtype == bool):
        raise InputError(
            f"ys[{number}] is {y.dtype} of shape {y.shape}, for {frames} frames. Give one number for each frame, "
            "or a boolean mask (frames, states). Phases are 0-3 in the order of jaxau.PHASES."
        )
    return y


def pack(
    xs: Sequence[Any],
    ys: Sequence[Any] | None = None,
    groups: Sequence[Any] | None = None,
    *,
    evidence: Sequence[Any] | None = None,
    neutral: Sequence[Any] | None = None,
    size: int | None = None,
    num_groups: int = 0,
) -> Batch:
    """Check sequences and lay them end to end, in an order of their own, so that the order given changes no fit.

    Args:
        xs: Features (T, D), or histograms (T, R, B). A frame with a NaN has no evidence.
        ys: Labels (T,), or None for a sequence with none. -1 and NaN are not coded, though among real-valued
            targets -1.0 is a value. For phases, 4 is "active, phase unknown". A boolean (T, S) allows any states.
        groups: The person in each sequence. By default each is another person.
        evidence: False for frames whose features cannot be trusted, (T,) each.
        neutral: True for frames known to show the person at rest, (T,) each.
        size: Frames to pad to. Batches of one size share compiled programs.
        num_groups: People to leave room for, likewise.

    >>> pack([np.zeros((3, 2)), np.ones((2, 2))], [[0, 1, -1], [2, 2]]).labels.tolist()
    [[0.0, 1.0, -1.0], [2.0, 2.0, -1.0]]
    """
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((xs, ys))):
        raise InputError(
            "jaxau.pack needs the numbers themselves. Call it outside jit and vmap, and pass the batch in."
        )
    xs = _features(xs)
    for name, given in (("ys", ys), ("groups", groups), ("evidence", evidence), ("neutral", neutral)):
        if given is not None and len(given) != len(xs):
            raise InputError(f"{name} has {len(given)} entries for the {len(xs)} sequences of xs.")
    ys = [_target(y, len(x), i) for i, (x, y) in enumerate(zip(xs, [None] * len(xs) if ys is None else ys))]
    if masks := [y for y in ys if y.ndim == 2]:
        states = np.arange(masks[0].shape[1])
        if any(y.shape[1] != len(states) for y in masks) or any((y >= len(states)).any() for y in ys):
            raise InputError(f"Beside a mask of {len(states)} states, all of ys must be such masks or such states.")
        ys = [y if y.ndim == 2 else y[:, None] == states for y in ys]
    elif not any((y < -1).any() for y in ys):
        ys = [np.where(y == -1, np.nan, y) if y.dtype.kind == "i" else y for y in ys]

    names = [""] * len(xs) if groups is None else list(map(str, groups))
    prints = [zlib.crc32(np.ascontiguousarray(x[:: -(-len(x) // 16)]).data) for x in xs]
    order = sorted(range(len(xs)), key=lambda i: (names[i], prints[i], ys[i].tobytes()))
    lengths, starts = np.array([len(x) for x in xs], np.int32), np.zeros(len(xs), np.int32)
    starts[order] = np.cumsum(lengths[order]) - lengths[order]
    size = size or bucket(int(lengths.sum()), 512, 4)
    if size < lengths.sum():
        raise InputError(f"size={size} is less than the {lengths.sum()} frames of xs.")

    def joined(parts: Any, dtype: Any, fill: Any = 0) -> Any:
        flat = np.full((size, *np.shape(parts[0])[1:]), fill, dtype)
        for start, length, part in zip(starts, lengths, parts):
            flat[start : start + length] = part
        return flat

    counts = xs[0].ndim == 3 and all(x.dtype.kind in "ui" for x in xs)
    if xs[0].ndim == 3 and min(x.min() for x in xs) < 0:
        raise InputError("xs of shape (frames, regions, bins) are histograms, and cannot be negative.")
    narrow = counts and all(x.sum(2, dtype=np.uint64).max() <= 255 for x in xs)
    features = joined(xs, np.uint8 if narrow else np.float32)
    sequence = joined(range(len(xs)), np.int32, -1)
    usable = sequence >= 0 if evidence is None else joined(evidence, bool)
    if not counts:
        finite = np.isfinite(features.reshape(size, -1)).all(1)
        features[~finite], usable = 0, usable & finite
    person = np.argsort(order) if groups is None else np.unique(names, return_inverse=True)[1]
    slots: Any = np.arange(bucket(max(person.max() + 1, num_groups), 8), dtype=np.int32)
    people = People(
        joined(person, np.int32), usable, joined([False] * len(xs) if neutral is None else neutral, bool), slots
    )
    frames = Frames(features, joined([np.arange(length) > 0 for length in lengths], bool), people)
    target = joined(ys, bool) if masks else joined(ys, np.float32, np.nan)
    return Batch(frames, target, sequence, starts, lengths, int(lengths.max()), narrow)  # type: ignore[arg-type]


def as_batch(x: Any, shape: tuple[int, ...]) -> Batch:
    """A batch as it is, or one sequence (T, ...) as a batch, also under `jit`. Its frames must have `shape`."""
    if isinstance(x, list | tuple):
        raise InputError("Give one array of frames, or jaxau.pack(xs) for a list of them.")
    if not isinstance(x, Batch):
        x = jnp.asarray(x)
        x, count = x[:, None] if x.ndim == 1 else x, len(x)
        usable, zero = jnp.isfinite(x.reshape(count, -1)).all(1), jnp.zeros(count, jnp.int32)
        frames = Frames(
            jnp.nan_to_num(x, posinf=0, neginf=0), jnp.arange(count) > 0, People(zero, usable, zero > 0, zero[:1])
        )
        x = Batch(frames, jnp.full(count, jnp.nan), zero, zero[:1], zero[:1] + count, count, False)
    if np.prod(x.shape) != np.prod(shape) or (len(shape) > 1 and x.shape != shape):
        raise InputError(f"Each frame has features of shape {x.shape}, but the model was fitted on {shape}.")
    return x


def inner_folds(person: Any, active: Any, slots: Any, num_folds: int) -> Any:
    """Each frame's inner fold, balanced by `active` frames, in NumPy or in JAX.

    People stay whole if at least two have active frames: from the busiest, they are dealt out forth and
    back. Otherwise folds are stretches of time with equal numbers of active frames.
    """
    xp = person.__array_namespace__()
    counts = xp.bincount(person, active.astype(np.int32), **{"minlength" if xp is np else "length": len(slots)})
    turn = xp.argsort(xp.argsort(-counts, stable=True)) % (2 * num_folds)
    before = xp.cumsum(active) - active
    stretch = xp.minimum(before * num_folds // xp.maximum(active.sum(), 1), num_folds - 1)
    return xp.where((counts > 0).sum() > 1, xp.minimum(turn, 2 * num_folds - 1 - turn)[person], stretch)
