"""Float32 derivatives of the public functions, against float64 finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxau.core import chain, corf, field, kernels, laplacian, ordinal

T = 12
LABELS = np.array([0, 0, 1, -1, 2, 2, 3, 0, -1, 1, 3, 0])
SPANS = np.where(LABELS[:, None] < 0, True, (LABELS[:, None] > 0) == (np.arange(4) > 0))
FORBIDDEN = np.where(np.eye(4, k=2), -np.inf, 0)


def chains(parallel):
    def function(x):
        node, edge, options = (
            x[:48].reshape(T, 4),
            x[48:].reshape(T - 1, 4, 4) + FORBIDDEN[None],
            {"parallel": parallel},
        )
        return jnp.append(
            chain.marginals(node, edge, length=10, **options)[::3],
            jnp.array([chain.log_partition(node, edge, **options), chain.log_likelihood(node, edge, SPANS, **options)]),
        )

    return function, 48 + 176


def loss(parallel):
    spec = field.Spec(state_term=True, transition_bias=True, edge="features", parallel=parallel, framewise=0.3)

    def function(x):
        heads, change, edge = x[:60].reshape(5, T), x[60:84].reshape(T, 2) / 15, x[84:116].reshape(4, 4, 2)
        params = field.Params(x[:5, None], x[:0], x[116:118] / 15, x[118:122], edge, x[122:].reshape(4, 4))
        frames = field.Chain(np.arange(T) % 7 > 0, np.arange(T) != 5, FORBIDDEN == 0, change)
        return field.loss(spec, params, heads, frames, LABELS, field.Penalties(0.1, 0.01, 0.01), jnp.ones(1))[None]

    return function, 138


def without_a_scan():
    def function(x):
        counts = np.random.default_rng(0).integers(0, 9, (2, 3, 2, 4)).astype(np.uint8)
        rows = x[:T].reshape(6, 2)
        parts = (
            ordinal.log_probabilities(x[:T], ordinal.thresholds(x[T : T + 2] / 15)) / 100,
            corf.potentials(corf.init()._replace(edge=x[:16].reshape(4, 4) / 15), x[:3])[1],
            laplacian.penalty(x[:T], np.minimum(LABELS, 2), 3),
            kernels.rbf(rows[:3], rows[3:], 500.0),
            kernels.linear(rows[:3], rows[3:]),
            kernels.intersection(rows[:3], rows[3:]),
            kernels.chi(*counts, x[:2] / 15),
            kernels.chi_heads(rows.T, x[None, :3], x[3:5] / 15),
            kernels.chi_score(counts[0], kernels.chi_table(counts[1], x[:3], x[3:5] / 15, 8)),
        )
        return jnp.concatenate([part.ravel() for part in parts])

    return function, 16


def differences(function, points):
    """The Jacobian of `function` at each point, in float64."""
    with jax.enable_x64(True):
        function, steps = jax.jit(function), 1e-5 * np.eye(points.shape[1])
        return np.array(
            [[np.subtract(function(x + h), function(x - h)) / 2e-5 for h in steps] for x in points]
        ).swapaxes(1, 2)


def points(size):
    return (np.random.default_rng(0).normal(size=(6, size)) * np.array([1, 2, 5, 10, 15, 15])[:, None]).astype(
        np.float32
    )


@pytest.mark.parametrize(
    ("function", "size"),
    [chains(False), chains(True), loss(False), loss(True), without_a_scan()],
    ids=["chain", "parallel chain", "loss", "parallel loss", "others"],
)
def test_gradients(function, size):
    jacobian = jax.jit(jax.jacrev(function))
    np.testing.assert_allclose(
        [jacobian(x) for x in points(size)], differences(function, points(size)), rtol=1e-3, atol=3e-4
    )


@pytest.mark.parametrize("parallel", [False, True])
def test_the_loss_has_a_jvp_and_a_hessian(parallel):
    function, size = loss(parallel)
    gradient = jax.grad(lambda x: function(x)[0])
    both = jax.jit(lambda x: (jax.jvp(function, (x,), (x,))[1][0] - gradient(x) @ x, jax.hessian(function)(x)[0]))
    gaps, hessians = zip(*map(both, points(size)))
    np.testing.assert_allclose(gaps, 0, atol=1e-2)
    np.testing.assert_allclose(hessians, differences(gradient, points(size)), rtol=1e-2, atol=3e-3)
