"""Hierarchical PLS (Gehrig et al., Algorithm 1 and Eq. 8)."""

import dataclasses
import functools
import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxau import dispatch, regression
from jaxau.core import cluster, nodes, subspace
from jaxau.core.arrays import bucket, pad, precise, static
from jaxau.core.nodes import Node, NodeRegressor, pcr_node, pls_node
from jaxau.core.programs import compiled
from jaxau.errors import InputError
from jaxau.parallel import one_blas_thread
from jaxau.regression import Model

__all__ = ["Config", "Growth", "Model", "Tree", "fit", "pcr_node", "pls_node", "predict"]

fit = dispatch.fits_datasets(regression.fit)
predict = dispatch.predicts_datasets(regression.predict)

_MOST_RETRIED = 2048  # rows; among more, a split cannot follow the noise of their targets
_LEAST_GAIN = 20  # rows' worth of the root's squared error, which a tree on few rows must save
_MOST_FACTORED = 2048  # rows; wide data up to this many is reduced by one Gram matrix


class Tree(NamedTuple):
    """K nodes as flat arrays, the root first. A tree predicts under `jit` and `vmap`."""

    weights: Array  # each node's prediction and two latent scores, (K, 3, D)
    intercepts: Array  # (K, 3)
    centres: Array  # of its children in its latent space, (K, S, 2)
    children: Array  # -1 for a leaf, (K, S)

    @precise
    def encode(self, x: Array) -> Array:
        """Every node's three linear maps, (N, 3 K)."""
        return x @ self.weights.reshape(-1, x.shape[1]).T

    def finish(self, z: Array) -> Array:
        """Route each row to a leaf, and average the predictions on the way (Eq. 8)."""
        intercepts, centres, children = map(jnp.asarray, self[1:])

        def descend(outputs: Array) -> Array:
            def visit(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                node, total, depth = state
                own = outputs[node] + intercepts[node]
                return children[node, cluster.nearest(own[None, 1:], centres[node])[0]], total + own[0], depth + 1

            zero = jnp.zeros((), outputs.dtype)
            _, total, depth = lax.while_loop(
                lambda state: state[0] >= 0, visit, (jnp.zeros((), children.dtype), zero, zero)
            )
            return total / depth

        return jax.vmap(descend)(z.reshape(len(z), -1, 3))

    def __call__(self, x: Array) -> Array:
        return self.finish(self.encode(x))

    def root(self) -> "Tree":
        """The tree cut back to its root, which is linear PLS."""
        return self._replace(children=self.children * 0 - 1)

    @property
    def num_nodes(self) -> int:
        """Nodes in use; the arrays are padded so that trees share compiled code."""
        return 1 + int((self.children >= 0).sum())


class Growth(NamedTuple):
    """For each node, its training rows, its components, and those rows' latent scores."""

    rows: list[np.ndarray]
    components: list[int]
    latent: list[np.ndarray]


@functools.partial(compiled, static_argnums=(0, 1, 2))
def _grow(
    regressor: NodeRegressor, most: int, groups: int, x: Array, y: Array, rows: Array, fold: Array
) -> tuple[Any, ...]:
    """Fit the node of some rows, and propose its split."""
    x, mask = x[rows], fold >= 0
    node = regressor(x, y[rows], fold, most)
    latent = x @ node.weights[1:].T + node.intercepts[None, 1:]
    centres = cluster.kmeans(latent, mask, groups)
    group = cluster.nearest(latent, centres)
    return node, latent, centres, group, cluster.log_evidence_ratio(latent, mask, group, groups)


@compiled
def _unfactor(x: Array, factor: Array, weights: Array, intercepts: Array, mask: Array) -> tuple[Array, Array]:
    """Maps of the factor's rows as maps of the features."""
    dual = jax.scipy.linalg.solve_triangular(factor.T, weights.reshape(-1, len(x)).T) * mask[:, None]
    both = jnp.vstack([dual.T, mask]) @ x
    lifted = both[:-1]
    drift = (weights.reshape(-1, len(x)) @ (mask @ factor) - lifted @ both[-1]) / mask.sum()
    return lifted.reshape(len(weights), 3, -1), intercepts + drift.reshape(-1, 3)


_row_factor = compiled(subspace.row_factor)


_call = compiled(Tree.__call__, once=True)


def _clear(gains: np.ndarray) -> bool:
    """Whether the folds' mean gain is above its standard error."""
    return bool(gains.mean() * math.sqrt(len(gains) - 1) > gains.std())


def _one_fold(fold: np.ndarray) -> bool:
    """Whether rows lie nearly all in one inner fold, as one person's do."""
    return bool(np.bincount(fold).max() > 0.8 * len(fold))


class _Grown(NamedTuple):
    rows: np.ndarray
    node: Node
    latent: np.ndarray
    centres: np.ndarray
    group: np.ndarray
    evidence: float
    total: np.ndarray  # held-out predictions summed along the branch
    depth: int


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Config(regression.Config):
    """Settings of the tree.

    Attributes:
        max_components: Each node chooses up to this many by inner folds.
        num_groups: S, the children of a split.
        threshold: Theta of Eq. 7.
        min_leaf: Fewest rows in a node.
        max_nodes: Growth stops here, level by level.
        verify: Keep a split only if it also lowers the branch's out-of-fold error, by a standard error.
            On few rows the whole tree must do so too, when grown without each fold.
        regressor: The node regressor, such as `pls_node` or `pcr_node`.
    """

    max_components: int = static(20)
    num_groups: int = static(2)
    threshold: float = 1.0
    min_leaf: int = static(15)
    max_nodes: int = static(31)
    verify: bool = static(True)
    regressor: NodeRegressor = dataclasses.field(default_factory=lambda: pls_node, metadata={"static": True})
    linear: ClassVar = True

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        return super().paper(**{"verify": False, "max_nodes": 255} | changes)

    @one_blas_thread()
    def regress(self, key: Array, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> tuple[Tree, Growth]:
        if self.num_groups < 2 or self.threshold <= 0 or self.max_components < 2:
            raise InputError("hPLS needs num_groups and max_components of at least 2, and a threshold above 0.")
        tree, growth = self._grown(x, y, fold)
        if not self.verify or tree.num_nodes == 1 or len(y) > _MOST_RETRIED:
            return tree, growth
        # A split is chosen in a latent space that has seen every target, which flatters it on few rows.
        # So the whole tree is grown again without each fold, and must beat its own root there.
        gains, error = [], 0.0
        for held in (fold == k for k in np.unique(fold)):
            trial = self._grown(x[~held], y[~held], fold[~held], len(y))[0]
            rows = nodes.aligned(x[held], bucket(len(y) // 2 if held.mean() < 0.5 else len(y)))
            root, whole = (np.asarray(_call(own, rows))[: held.sum()] - y[held] for own in (trial.root(), trial))
            gains.append(root @ root - whole @ whole)
            error += root @ root / len(y)
        if _clear(np.array(gains)) and sum(gains) > _LEAST_GAIN * error:
            return tree, growth
        return tree.root(), Growth(growth.rows[:1], growth.components[:1], growth.latent[:1])

    def _grown(self, x: np.ndarray, y: np.ndarray, fold: np.ndarray, room: int = 0) -> tuple[Tree, Growth]:
        features, target, folds = nodes.padded(x, y, fold, room)
        space, factor = features, None
        if x.shape[1] > len(features) <= _MOST_FACTORED:
            candidate, sound = _row_factor(features, folds >= 0)
            space, factor = (candidate, candidate) if sound else (features, None)

        def grown(rows: np.ndarray, total: np.ndarray, depth: int) -> _Grown:
            own, count = fold[rows].astype(np.int32), len(rows)
            if _one_fold(own):  # hold out stretches instead
                own = (np.arange(count) * nodes.INNER_FOLDS // count).astype(np.int32)
            size = min(bucket(count, max(128, 2**18 // space.shape[1])), len(space))
            arguments = (space, target, pad(rows, size, rows[0]), pad(own, size, -1))
            node, latent, centres, group, evidence = jax.device_get(
                _grow(self.regressor, self.max_components, self.num_groups, *arguments)
            )
            return _Grown(
                rows, node, latent[:count], centres, group[:count], evidence, total + node.held_out[:count], depth
            )

        def errors(part: _Grown) -> np.ndarray:
            return np.bincount(fold[part.rows], (part.total / part.depth - y[part.rows]) ** 2, nodes.INNER_FOLDS)

        tree, children = [grown(np.arange(len(y), dtype=np.int32), np.zeros(len(y)), 1)], []
        for parent in tree:  # the list grows as it is walked
            members = [parent.group == s for s in range(self.num_groups)]
            good = parent.evidence > math.log(self.threshold) and min(int(m.sum()) for m in members) >= self.min_leaf
            good = good and not (self.verify and any(_one_fold(fold[parent.rows[m]]) for m in members))
            parts = []
            if good and len(tree) + self.num_groups <= self.max_nodes:
                parts = [grown(parent.rows[m], parent.total[m], parent.depth + 1) for m in members]
            if parts and self.verify:
                parts = parts if _clear(errors(parent) - sum(map(errors, parts))) else []
            children.append([len(tree) + s if parts else -1 for s in range(self.num_groups)])
            tree += parts

        size = bucket(len(tree), 8)
        weights, intercepts, centres = (
            pad(np.array(part), size) for part in zip(*((n.node.weights, n.node.intercepts, n.centres) for n in tree))
        )
        if factor is not None:
            weights, intercepts = jax.device_get(_unfactor(features, factor, weights, intercepts, folds >= 0))
        arrays: list[Any] = [weights, intercepts, centres, pad(np.array(children, np.int32), size, -1)]
        return Tree(*arrays), Growth(
            [n.rows for n in tree], [int(n.node.components) for n in tree], [n.latent for n in tree]
        )
