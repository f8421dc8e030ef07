"""The CHI tensor's tangents, against the dense product that they stand in for."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import histogram_data

from jaxau.core import field, subspace
from jaxau.core.arrays import precise
from jaxau.kcorf import tangent as tensor


def chi_problem(spec, size=300):
    """The dense projector, the local one, and what `field.train` needs besides."""
    data = histogram_data()
    x = np.concatenate([r.features for r in data])
    labels = np.concatenate([r.labels["AU12_phase"] for r in data]).astype(int)[:size]
    bases = x[::20]
    dense = np.minimum(x[:size, None], bases[None]).sum(3).astype(np.float32).transpose(2, 1, 0)
    centre = dense.mean(2)
    dense -= centre[..., None]
    basis, shrink = subspace.whiten(dense.mean(0).T, labels >= 0)
    start = field.initial(spec, dense.mean(0).T @ basis, labels, len(dense))

    @precise  # a GPU would round the oracle's products
    def exact(params):
        return jnp.einsum("r,hm,rmn->hn", jax.nn.softmax(params.regions), params.weights @ basis.T, dense)

    local = tensor.projector(tensor.tensor_of(x, bases, centre, basis, True), size, True)
    frames = field.Chain(np.arange(size) % 120 > 0, labels >= 0, np.ones((4, 4), bool), np.zeros((size, 0)))
    return exact, local, start, frames, labels, shrink


@pytest.mark.parametrize("room", [2**30, 0], ids=["kept", "redone"])
def test_a_tangent_has_the_scores_value_and_slope(room, monkeypatch):
    monkeypatch.setattr(tensor, "MOST_BYTES", room)
    exact, local, start, *_ = chi_problem(field.Spec(state_term=True))
    rng = np.random.default_rng(0)
    anchor, step = (jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), start) for _ in range(2))
    near = local.near(anchor)

    def tangent(params):
        return near(params)[0]

    np.testing.assert_allclose(local(anchor), exact(anchor), atol=1e-3)
    np.testing.assert_allclose(tangent(anchor), exact(anchor), atol=1e-3)
    pull = rng.normal(size=exact(anchor).shape).astype(np.float32)
    chex.assert_trees_all_close(*(jax.vjp(f, anchor)[1](pull) for f in (tangent, exact)), atol=1e-2)
    for far in (
        anchor._replace(weights=step.weights),
        anchor._replace(weights=3 * anchor.weights, regions=step.regions),
    ):
        np.testing.assert_allclose(tangent(far), exact(far), atol=1e-3)
        assert near(far)[1] < 1e-6 < near(step)[1]


def test_training_on_tangents_ends_as_low_as_on_the_tensor():
    spec, ridges = field.Spec(), jnp.array([1e-5, 1e-3, 1e-1])
    exact, local, start, frames, labels, shrink = chi_problem(spec)

    def reached(project, ridge):
        penalties = field.Penalties(1e-3, ridge, 1e-5)
        params, info = field.train(spec, project, start, frames, labels, penalties, shrink, (20, 10, 70))
        return field.loss(spec, params, exact(params), frames, labels, penalties, shrink), info.value

    (ours, reported), (theirs, _) = (jax.jit(jax.vmap(lambda r, p=p: reached(p, r)))(ridges) for p in (local, exact))
    assert (ours < 1.1 * theirs).all()
    np.testing.assert_allclose(reported, ours, rtol=1e-3)
