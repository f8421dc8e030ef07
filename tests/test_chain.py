import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

from jaxau import InputError
from jaxau.core import chain

both_scans = pytest.mark.parametrize("parallel", [False, True])


def random_chain(seed, frames=5, states=3, scale=1.0):
    rng = np.random.default_rng(seed)
    return scale * rng.normal(size=(frames, states)), scale * rng.normal(size=(frames - 1, states, states))


def every_path(node, edge):
    paths, t = np.array(list(itertools.product(range(node.shape[1]), repeat=len(node)))), np.arange(len(node))
    return paths, node[t, paths].sum(1) + edge[t[:-1], paths[:, :-1], paths[:, 1:]].sum(1)


@both_scans
@pytest.mark.parametrize(("frames", "scale"), [(1, 1), (5, 1), (5, 20), (5, 40), (5, 1000)])
def test_matches_enumerated_paths(parallel, frames, scale):
    @jax.jit
    def run(node, edge, labels):
        results = (f(node, edge, parallel=parallel) for f in (chain.log_partition, chain.marginals, chain.viterbi))
        return *results, chain.log_likelihood(node, edge, labels, parallel=parallel)

    for seed in range(8):
        node, edge = random_chain(seed, frames, scale=scale)
        edge[:, 0, 2] = -np.inf
        labels = np.array([1, -1, 0, -1, 2])[:frames]
        paths, scores = every_path(node, edge)
        total, agreeing = logsumexp(scores), ((paths == labels) | (labels < 0)).all(1)
        partition, marginals, path, likelihood = run(node, edge, labels)
        np.testing.assert_allclose(partition, total, atol=1e-5 * scale)
        np.testing.assert_allclose(
            marginals, np.einsum("p,pts->ts", np.exp(scores - total), np.eye(3)[paths]), atol=1e-4
        )
        np.testing.assert_array_equal(path, paths[scores.argmax()])
        np.testing.assert_allclose(likelihood, logsumexp(scores[agreeing]) - total, atol=1e-5 * scale)


@both_scans
@pytest.mark.parametrize("complete", [False, True])
def test_padding_changes_neither_value_nor_gradient(parallel, complete):
    node, edge = random_chain(0, 9)
    labels = np.array([0, 1, 1, 2, 0, 2, -1, 1, 0])
    padded = jax.jit(
        jax.value_and_grad(
            lambda n: chain.log_likelihood(n, edge, labels, np.arange(9) < 5, parallel=parallel, complete=complete)
        )
    )
    value, gradient = padded(node)
    expected = jax.jit(jax.value_and_grad(chain.log_likelihood))(node[:5], edge[:4], labels[:5])
    np.testing.assert_allclose(value, expected[0], rtol=1e-5)
    np.testing.assert_allclose(gradient, np.pad(expected[1], ((0, 4), (0, 0))), atol=1e-5)
    np.testing.assert_array_equal(chain.viterbi(node, edge, np.arange(9) < 5)[:5], chain.viterbi(node[:5], edge[:4]))


@both_scans
def test_float32_marginals_hold_over_200000_frames(parallel):
    node, edge = random_chain(1, 200_000, 4, 3.0)
    single = np.asarray(jax.jit(chain.marginals, static_argnames="parallel")(node, edge, parallel=parallel))
    steps, ahead, behind = np.exp(edge + node[1:, None]), np.exp(node), np.ones_like(node)
    for t in range(len(edge)):
        ahead[t + 1] = ahead[t] / ahead[t].sum() @ steps[t]
        behind[-t - 2] = steps[-t - 1] @ behind[-t - 1] / behind[-t - 1].sum()
    assert single.dtype == np.float32
    assert np.abs(single - ahead * behind / (ahead * behind).sum(1, keepdims=True)).max() < 1e-4


def test_a_mask_sums_over_its_paths_and_one_matrix_serves_every_step():
    node, edge = random_chain(2)
    allowed = np.array([[1, 0, 0], [0, 1, 1], [1, 1, 1], [0, 1, 1], [1, 0, 1]], bool)
    paths, scores = every_path(node, edge[[0] * 4])
    expected = logsumexp(scores[allowed[np.arange(5), paths].all(1)]) - logsumexp(scores)
    np.testing.assert_allclose(jax.jit(chain.log_likelihood)(node, edge[0], allowed), expected, rtol=1e-5)
    with pytest.raises(InputError, match=r"must be \(4, 3, 3\) or \(3, 3\)"):
        chain.marginals(node, edge[:2])
    with pytest.raises(InputError, match="hold state 3"):
        chain.log_likelihood(node, edge, np.full(5, 3))


def test_vmap_and_eager_agree():
    node, edge = (np.stack(part) for part in zip(random_chain(0), random_chain(1, scale=500)))
    np.testing.assert_allclose(
        jax.vmap(chain.marginals)(node, edge), [chain.marginals(*pair) for pair in zip(node, edge)], atol=1e-5
    )


def test_decode_takes_only_legal_steps_within_a_recording():
    gain, allowed = (
        jnp.array([[1, 0, 0], [0, 0.4, 0.6], [0, 0, 1.0]]),
        jnp.eye(3, dtype=bool) | jnp.eye(3, k=1, dtype=bool),
    )
    assert chain.decode(gain, allowed, jnp.array([False, True, True])).tolist() == [0, 1, 2]
    assert chain.decode(gain, allowed, jnp.array([False, False, True])).tolist() == [0, 2, 2]


def test_the_scaled_pass_matches_log_space_on_both_sides_of_its_limit():
    both = jax.jit(lambda *scores: [chain.marginals(*scores, parallel=parallel) for parallel in (False, True)])
    for seed, scale in enumerate(np.linspace(5, 40, 300)):
        np.testing.assert_allclose(*both(*random_chain(seed, 12, 4, scale)), atol=1e-4)
