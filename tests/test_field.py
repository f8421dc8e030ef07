"""The ordinal likelihood, the Laplacian, the solver and the loss that joins them."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from bench import numpy_kcorf
from jax.flatten_util import ravel_pytree
from scipy import linalg, optimize, special, stats

from jaxau.core import field, kernels, laplacian, ordinal
from jaxau.core.lbfgs import LBFGS, Status


def test_probit_matches_scipy():
    score, bounds = np.linspace(-4, 4, 30), np.array([-1.0, 0.3, 0.5, 2.0])
    expected = np.diff(stats.norm.cdf((np.r_[-np.inf, bounds, np.inf] - score[:, None]) / 1.5))
    np.testing.assert_allclose(ordinal.log_probabilities(score, bounds, 1.5), np.log(expected), rtol=1e-4, atol=1e-5)


def test_float32_tails_keep_their_values_and_gradients():
    far = np.array([4.9, 9.3, 9.99, 10.01, 30, 1e3, 1e4])
    value, slope = jax.vmap(
        jax.value_and_grad(lambda f: ordinal.log_probabilities(f[None], jnp.array([0.0, 1.0]))[0, 0])
    )(far)
    np.testing.assert_allclose(value, special.log_ndtr(-far), rtol=1e-5)
    np.testing.assert_allclose(slope, -np.exp(stats.norm.logpdf(far) - special.log_ndtr(-far)), rtol=1e-4)
    assert np.isfinite(
        jax.grad(lambda f: ordinal.log_probabilities(f, jnp.array([0.0, 1.0])).sum())(np.r_[far, -far])
    ).all()
    np.testing.assert_allclose(
        ordinal.log_probabilities(jnp.zeros(1), jnp.array([6.0, 7.0]))[0, 1], -20.73807, rtol=1e-5
    )


def test_published_wine_fit(data_folder, x64):
    wine = pd.read_csv(data_folder / "ordinal_wine" / "wine.csv")
    published = json.loads((data_folder / "ordinal_wine" / "reference.json").read_text())["probit"]
    x, y = np.column_stack([wine.temp == "warm", wine.contact == "yes"]).astype(float), wine.rating.to_numpy() - 1

    def loss(params):
        return -ordinal.log_probabilities(x @ params[0], ordinal.thresholds(params[1]))[np.arange(len(y)), y].sum()

    (slopes, free), info = jax.jit(LBFGS(loss, tolerance=1e-14).run)((jnp.zeros(2), jnp.zeros(4)))
    np.testing.assert_allclose(slopes, [published["tempwarm"], published["contactyes"]], atol=1e-5)
    np.testing.assert_allclose(ordinal.thresholds(free), published["thresholds"], atol=1e-5)
    np.testing.assert_allclose(info.value, 85.761148, atol=1e-5)


@pytest.mark.parametrize("levels", [3, 6])
def test_laplacian_and_klpp_match_the_dense_graph(levels, x64):
    rng = np.random.default_rng(levels)
    level = rng.integers(-1, levels, 80)
    features = rng.normal(size=(80, 5)) + level[:, None] * rng.normal(size=5)
    rank, rows = level[level >= 0], features[level >= 0]
    weight = 1 - abs(rank[:, None] - rank) / (levels - 1)
    degree = np.diag(weight.sum(1))
    dense = 2 * rows[:, 0] @ (degree - weight) @ rows[:, 0] / len(rank) ** 2
    np.testing.assert_allclose(laplacian.penalty(features[:, 0], level, levels), dense)
    rows = rows - weight.sum(1) @ rows / weight.sum()
    smoothest = linalg.eigh(rows.T @ (degree - weight) @ rows, rows.T @ degree @ rows)[1][:, 0]
    found = rows @ np.asarray(laplacian.klpp(features, level, levels, ridge=0.0))
    assert abs(np.corrcoef(found, rows @ smoothest)[0, 1]) > 1 - 1e-9
    assert np.corrcoef(found, rank)[0, 1] > 0


def rosenbrock(params, bend=100.0):
    return (bend * (params["y"] - params["x"] ** 2) ** 2 + (1 - params["x"]) ** 2).sum() + 1


def test_solver_reaches_scipys_minimum_in_every_lane(x64):
    start = {"x": jnp.array([-1.2]), "y": jnp.array([1.0])}
    params, info = jax.jit(jax.vmap(lambda bend: LBFGS(rosenbrock, 500, 1e-13).run(start, bend)))(
        jnp.array([1.0, 100.0])
    )
    expected = optimize.minimize(optimize.rosen, [-1.2, 1], jac=optimize.rosen_der).x
    np.testing.assert_allclose(np.column_stack([params["x"], params["y"]]), [expected] * 2, atol=1e-4)
    assert (info.status == Status.CONVERGED).all()


def test_solver_rejects_bad_steps_and_says_why_it_stopped():
    solver, params = LBFGS(lambda x: (50 * x - jnp.log(x)).sum()), jnp.array([0.5])  # the first step lands on NaN
    state, values, update = solver.init(params), [], jax.jit(solver.update)
    for _ in range(40):
        params, state = update(params, state)
        values.append(state.info.value)
    assert (np.diff(values) <= 0).all()
    np.testing.assert_allclose(params, 0.02, rtol=1e-2)
    assert solver.run(jnp.array([-1.0]))[1].status == Status.NOT_FINITE
    assert LBFGS(rosenbrock, 3).run({"x": -jnp.ones(1), "y": jnp.zeros(1)})[1].status == Status.MAX_STEPS
    uphill = LBFGS(lambda x: (2 * jax.lax.stop_gradient(1e9 * x) - 1e9 * x).sum())
    assert uphill.run(jnp.zeros(1))[1].status == Status.STALLED


def test_a_resumed_solver_follows_a_moved_minimum_with_its_curvature(x64):
    scales = jnp.geomspace(1, 1e3, 6)
    solver = LBFGS(lambda x, centre: 1 + scales @ (x - centre) ** 2, tolerance=1e-9)
    finish = jax.jit(solver.finish)
    params, state = finish(jnp.zeros(6), solver.init(jnp.zeros(6)), 1.0)
    np.testing.assert_allclose(finish(params, solver.resume(state), 1.1)[0], 1.1, atol=1e-4)
    brief = jax.jit(LBFGS(solver.fun, 6).finish)
    resumed, fresh = (brief(params, s, 1.1)[1].info.value - 1 for s in (solver.resume(state), solver.init(params)))
    assert resumed < 0.2 * fresh


def small_problem(spec):
    rng = np.random.default_rng(0)
    tensor, labels = (
        rng.normal(size=(24, 3, 5)).astype(jnp.result_type(float)),
        np.array([0, 0, 1, 1, 2, 2, 3, 0, -1, 1, 2, 3] * 2),
    )
    frames = field.Chain(np.arange(24) % 12 > 0, np.arange(24) != 5, ~np.eye(4, k=2, dtype=bool), rng.random((24, 2)))
    flat, unravel = ravel_pytree(field.initial(spec, tensor.mean(1), labels, 3, 2 if spec.edge == "features" else 1))

    def loss(x, tensor=tensor, ridge=0.01):
        params = unravel(x)
        heads = kernels.chi_heads(tensor.reshape(24, -1), params.weights, params.regions)
        return field.loss(spec, params, heads, frames, labels, field.Penalties(0.1, ridge, 0.01), jnp.ones(5))

    return loss, flat + rng.normal(0, 0.3, len(flat)), tensor


@pytest.mark.parametrize(
    "spec",
    [field.Spec(), field.Spec(state_term=True, transition_bias=True, parallel=True), field.Spec(edge="features")],
    ids=["paper", "extended", "linear"],
)
def test_gradient_matches_finite_differences(spec, x64):
    loss, x, tensor = small_problem(spec)
    loss = jax.jit(loss)
    differences = [(loss(x + step) - loss(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(x), differences, atol=1e-6)
    before = loss(x, tensor)
    tensor[5] += 100  # a frame without evidence
    np.testing.assert_allclose(loss(x, tensor), before)


def test_loss_and_gradient_match_the_numpy_version():
    rng, spec = np.random.default_rng(0), field.Spec()
    labels = np.tile([0, 0, 1, 1, 2, 2, 3, 3, 0, 0], (4, 1))
    fold = numpy_kcorf.Fold((rng.normal(size=(40, 3, 5)) + labels.reshape(-1, 1, 1)).astype(np.float32), labels)
    frames = field.Chain(np.arange(40) % 10 > 0, np.ones(40, bool), np.ones((4, 4), bool), np.zeros((40, 0)))

    def loss(x):
        edge = numpy_kcorf.EDGE_STRIDE * x[10:].reshape(4, 4, 1)
        params = field.Params(x[None, :5], x[5:8], x[8:10], jnp.zeros(4), edge, jnp.zeros((4, 4)))
        heads = kernels.chi_heads(fold.tensor, params.weights @ fold.basis.T, params.regions)
        return field.loss(spec, params, heads, frames, labels.ravel(), field.Penalties(0.1, 0.01, 0.02), fold.shrink)

    x = fold.start + rng.normal(0, 0.1, len(fold.start))
    with jax.default_matmul_precision("highest"):
        found = jax.jit(jax.value_and_grad(loss))(x)
    for ours, theirs in zip(found, fold.loss(x, (0.1, 0.01, 0.02), 2, None)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)
