"""TensorFlow Lite networks as pure JAX functions. Only the operators of Google's face networks are here.

Every tensor has a leading batch axis, of any length. Images are (N, H, W, C).
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxau.core.arrays import precise
from jaxau.face import weights as files
from jaxau.face.graph_file import Graph, read_graph

__all__ = ["load", "parameters", "run", "sample"]

_LAYOUT = ("NHWC", "HWIO", "NHWC")


def _shifts(x: Array, size: int, stride: int, valid: bool, fill: float = 0) -> list[Array]:
    """What each place of a square sliding window sees, row by row."""
    if not valid:
        extra = [max((-(-n // stride) - 1) * stride + size - n, 0) for n in x.shape[1:3]]
        x = lax.pad(x, np.float32(fill), [(0, 0, 0), *((e // 2, e - e // 2, 0) for e in extra), (0, 0, 0)])
    x = lax.optimization_barrier(x)  # or XLA works x out again for each shift
    count, height, width, depth = x.shape
    return [
        lax.slice(x, (0, i, j, 0), (count, height - size + i + 1, width - size + j + 1, depth), (1, stride, stride, 1))
        for i, j in np.ndindex(size, size)
    ]


def _by_channel(vector: Array, x: Array) -> Array:
    return lax.broadcast_in_dim(vector, x.shape, (3,))


def _colour_conv(x: Array, kernel: Array) -> Array:
    """A 3 x 3 convolution of stride 2, with four pixels as one. On three channels XLA's is three times slower."""
    count, height, width, _ = x.shape
    both = jnp.concatenate([jnp.pad(kernel, ((0, 0), (left, 5 - left), (0, 0), (0, 0))) for left in (0, 2)], axis=3)
    wide = x.reshape(count, height, -1, 12), both.reshape(3, 2, 12, -1)
    found = lax.conv_general_dilated(*wide, (2, 1), ((0, 1), (0, 1)), dimension_numbers=_LAYOUT)
    return found.reshape(count, height // 2, width // 2, -1)


def _conv(x: Array, kernel: Array, bias: Array, *, stride: int, valid: bool) -> Array:
    if len(kernel) == 1:
        y = (x.reshape(-1, x.shape[3]) @ kernel.reshape(-1, len(bias))).reshape(*x.shape[:3], -1)
    elif kernel.shape[:3] == (3, 3, 3) and stride == 2 and not valid and x.shape[1] % 2 == x.shape[2] % 4 == 0:
        y = _colour_conv(x, kernel)
    else:
        y = lax.conv_general_dilated(x, kernel, (stride,) * 2, "VALID" if valid else "SAME", dimension_numbers=_LAYOUT)
    return y + _by_channel(bias, y)


def _depthwise(x: Array, kernel: Array, bias: Array, *, stride: int, valid: bool) -> Array:
    """A sum of shifted copies: on a CPU, XLA's grouped convolution is many times slower."""
    parts = _shifts(x, len(kernel), stride, valid)
    total = _by_channel(bias, parts[0])
    for part, weight in zip(parts, lax.split(kernel.reshape(-1), [len(bias)] * len(parts))):
        total += part * _by_channel(weight, part)
    return total


def _max_pool(x: Array, *, size: int, stride: int, valid: bool) -> Array:
    return functools.reduce(lax.max, _shifts(x, size, stride, valid, -np.inf))


def _depth_to_space(x: Array, *, size: int) -> Array:
    count, height, width, _ = x.shape
    return (
        x.reshape(count, height, width, size, size, -1).swapaxes(2, 3).reshape(count, height * size, width * size, -1)
    )


def sample(image: Array, places: Array) -> Array:
    """An image (H, W, C) at places (P, 2), bilinear and zero outside, (P, C). Pixel centres lie at halves."""
    low = jnp.floor(places - 0.5)
    corners = low[None] + np.array([[[0, 0]], [[1, 0]], [[0, 1]], [[1, 1]]], np.float32)
    inside = ((corners >= 0) & (corners < np.array([[image.shape[1::-1]]]))).all(2)
    weight = (1 - jnp.abs(corners - (places[None] - 0.5))).prod(2) * inside
    rows = (corners[..., 1] * image.shape[1] + corners[..., 0]).astype(jnp.int32)
    return functools.reduce(
        lax.add, (image.reshape(-1, image.shape[2]).take(r, 0, mode="clip") * w[:, None] for r, w in zip(rows, weight))
    )


def _region(points: Array, *, subset_idxs: list[int], **options: Any) -> Array:
    """The matrix (4, 4) from a small grid onto the levelled box around some of the points (P, 3)."""
    ends = points[options["right_rotation_idx"], :2] - points[options["left_rotation_idx"], :2]
    cos, sin = ends / jnp.linalg.norm(ends)
    turn = jnp.array([[cos, -sin], [sin, cos]])
    level = points[np.array(subset_idxs), :2] @ turn
    size = (level.max(0) - level.min(0)) * np.array([options["scale_x"], options["scale_y"]], np.float32)
    corner = turn @ (level.max(0) + level.min(0) - size) / 2
    linear = turn * (size / np.array([options["output_width"], options["output_height"]], np.float32))[None]
    return jnp.eye(4, dtype=points.dtype).at[:2, :2].set(linear).at[:2, 3].set(corner)


def _mapped(points: Array | np.ndarray, matrix: Array) -> Array:
    return points @ matrix[:2, :2].T + matrix[None, :2, 3]


def _cut_out(image: Array, matrix: Array, *, output_height: int, output_width: int) -> Array:
    grid = np.mgrid[:output_height, :output_width][::-1].reshape(2, -1).T.astype(np.float32) + 0.5
    return sample(image, _mapped(grid, matrix)).reshape(output_height, output_width, -1)


def _each(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *inputs, **options: jax.vmap(functools.partial(function, **options))(*inputs)


_OPERATORS: dict[str, Callable[..., Array]] = {
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "MAX_POOL_2D": _max_pool,
    "DEPTH_TO_SPACE": _depth_to_space,
    "ADD": lax.add,
    "MUL": lambda x, factor: x * jnp.broadcast_to(factor, x.shape),
    "RELU": jax.nn.relu,
    "PRELU": lambda x, slope: lax.select(x > 0, x, x * _by_channel(slope.ravel(), x)),
    "PAD": lambda x, sides: lax.pad(x, np.float32(0), [(low, high, 0) for low, high in sides.tolist()]),
    "CONCATENATION": lambda *parts, axis: lax.concatenate(parts, axis),
    "STRIDED_SLICE": lambda x, start, stop, step: x[:, *map(slice, start[1:], stop[1:], step[1:])],
    "Landmarks2TransformMatrix": _each(_region),
    "TransformTensorBilinear": _each(_cut_out),
    "TransformLandmarks": _each(_mapped),
}


def parameters(graph: Graph) -> dict[int, np.ndarray]:
    """The weights for `run`, with each kernel as (height, width, in, out)."""
    kernels = {step.inputs[1] for step in graph.steps if step.operator.endswith("CONV_2D")}
    return {
        number: values.transpose(1, 2, 3, 0).copy() if number in kernels else values
        for number, values in graph.constants.items()
        if values.dtype.kind == "f"
    }


@functools.cache
def load(name: str) -> tuple[Graph, dict[int, Array]]:
    """One of Google's networks, by its file's name, and its weights on the default device."""
    graph = read_graph(files.load()[name])
    with jax.ensure_compile_time_eval():  # the first call may come while a function is traced
        return graph, jax.device_put(parameters(graph))


@precise
def run(graph: Graph, weights: Mapping[int, Any], images: Array, wanted: Sequence[int] = ()) -> list[Array]:
    """The graph's outputs, then the `wanted` inner tensors. Close over `graph` to jit this."""
    tensors: dict[int, Any] = {**graph.constants, **weights, graph.input: images}
    for step in graph.steps:
        inputs, shape = [tensors[number] for number in step.inputs], (len(images), *step.shape[1:])
        if step.operator == "RESHAPE":
            result = inputs[0].reshape(shape)
        elif step.operator == "RESIZE_BILINEAR":
            result = jax.image.resize(inputs[0], shape, "bilinear")
        else:
            result = _OPERATORS[step.operator](*inputs, **step.options)
        tensors[step.output] = jax.nn.relu(result) if step.relu else result
    return [tensors[number] for number in (*graph.outputs, *wanted)]
