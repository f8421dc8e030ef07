"""Google's attention mesh: 478 points of a face, from a crop around it."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core.programs import compiled
from jaxau.face import brows, graph
from jaxau.face.weights import MESH

__all__ = ["SIZE", "Mesh", "read", "weights"]

SIZE = 192
POINTS = 478
"""468 on the face, then the centre and four rim points of the right iris and of the left."""

# Each point's twin on the other side. The left side's points follow the right's, in the same order.
_RIGHT = np.delete(np.arange(248), [0, 1, 2, 4, 5, 6, *range(8, 20), 94, 151, 152, 164, 168, 175, 195, 197, 199, 200])
TWINS = np.r_[:248, _RIGHT, 473, 476, 475, 474, 477, 468, 471, 470, 469, 472]
TWINS[_RIGHT] = np.arange(248, 468)

# Where the features are sampled: brows and the furrows between them, lids, crow's feet, nose, cheeks, lips and chin.
_SPOTS = (9, 168, 0, 17, 200, 14, 107, 336, 105, 334, 468, 473, 35, 265, 230, 450, 174, 399, 206, 426, 57, 287, 50, 280)
_FEATURE_MAP = 83  # the trunk's tensor of 24 x 24 x 64
_SUMMARIES = (183, 673, 675, 677, 679, 681)  # the last tensors before the mesh, lips, eyes and irises


class Mesh(NamedTuple):
    """What the network says of N crops."""

    points: Any  # x, y and depth, in sides of the crop, (N, 478, 3)
    presence: Any  # log odds that the crop holds a face, (N,)
    appearance: Any  # the network's inner features, which show creases and what covers the face, (N, 2464)
    edges: Any  # of the brows, in the picture, (N, 4, 32)
    look: Any  # the logarithm of the colour at points all over the face, which tells people apart, (N, 351)
    mirrored: Any  # `appearance` is that of the mirror image, (N,)
    rough: Any  # the points before lips, eyes and brows are refined: less exact, but steadier, (N, 478, 3)


def weights() -> Mapping[int, Array]:
    """The network's weights. They are fetched on first use."""
    return graph.load(MESH)[1]


@functools.partial(compiled, hot=True)
def read(weights: Mapping[int, Array], crops: Array, mirrored: Array) -> Mesh:
    """The mesh in each crop (N, 192, 192, 3) of RGB levels from 0 to 255.

    The network reads a face's two sides a little differently. Where `mirrored` (N,), it is shown the mirror image,
    so that its errors change sides. All but `appearance` is then turned back.
    """
    network, count = graph.load(MESH)[0], len(crops)
    shown = jnp.where(mirrored[:, None, None, None], crops[:, :, ::-1], crops)
    outputs = graph.run(network, weights, shown / 255, (_FEATURE_MAP, *_SUMMARIES))
    coarse, *parts, presence, feature_map = outputs[:8]
    lips, right_eye, left_eye, right_iris, left_iris = (part.reshape(count, -1, 2) for part in parts)
    regions = [np.array(step.options["subset_idxs"]) for step in network.steps if "subset_idxs" in step.options]
    coarse = coarse.reshape(count, -1, 3)
    points = coarse.at[:, np.concatenate(regions), :2].set(jnp.concatenate([lips, right_eye, left_eye], 1))
    # An iris has no depth of its own, and takes its lids'.
    depth = jnp.stack([points[:, lids[:16], 2].mean(1) for lids in regions[1:]], 1).repeat(5, 1)
    points = jnp.concatenate([points, jnp.dstack([jnp.concatenate([right_iris, left_iris], 1), depth])], 1) / SIZE
    sampled = jax.vmap(graph.sample)(feature_map, points[:, np.array(_SPOTS), :2] * feature_map.shape[1])
    appearance = jnp.concatenate([part.reshape(count, -1) for part in (sampled, *outputs[8:])], 1)
    points, rough = (
        jnp.where(mirrored[:, None, None], found.at[..., 0].set(1 - found[..., 0])[:, TWINS], found)
        for found in (points, points.at[:, :468].set(coarse / SIZE))
    )
    edges = jax.vmap(brows.edges)(crops[..., 1:2].astype(points.dtype), points * SIZE)
    blurred = crops.astype(points.dtype)
    for blocks in ((count, SIZE // 4, 4, -1), (count, -1, 4, 3)):  # down, then across; on a CPU `mean` is slower
        blurred = functools.reduce(jnp.add, jnp.unstack(blurred.reshape(blocks), axis=2)) / 4
    blurred = blurred.reshape(count, SIZE // 4, SIZE // 4, 3)
    look = jnp.log(jax.vmap(graph.sample)(blurred, points[:, :468:4, :2] * (SIZE // 4)) + 16)
    return Mesh(points, presence.reshape(count), appearance, edges, look.reshape(count, -1), mirrored, rough)
