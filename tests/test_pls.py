"""PLS, clustering and the tree."""

import datasets
import jax
import numpy as np
import pytest
from helpers import KEY
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

import jaxau
from jaxau import adasvr, hpls, rbf_pls
from jaxau import pls as linear_pls
from jaxau.core import cluster, pls
from jaxau.evaluation.metrics import pcc

FOLD = np.arange(120) % 5


def regression(seed, rows=120, columns=12):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, x[:, :3] @ rng.normal(size=3) + rng.normal(0, 0.3, rows)


def test_matches_rs_stored_fits(data_folder, x64):
    with np.load(data_folder / "r_pls_reference" / "gasoline.npz") as r:
        model = pls.fit(r["X"], r["y"], 27)
        for count in (1, 10, 27):
            np.testing.assert_allclose(
                pls.coefficients(model, count)[0][:, 0], r["ref_coefficients"][:, 0, count - 1], atol=1e-7
            )
    with np.load(data_folder / "r_pls_reference" / "oliveoil.npz") as r:
        np.testing.assert_allclose(
            pls.coefficients(pls.fit(r["X"], r["Y"], 4), 4)[0], r["ref_coefficients"][..., 3], rtol=1e-5
        )


def test_float32_matches_sklearn_on_real_spectra(data_folder):
    for _, x, y, train in datasets.spectra(data_folder):
        x, fold = x.astype(np.float32), np.where(train, 0, 1)
        expected = PLSRegression(20, scale=False).fit(x[train].astype(float), y[train]).predict(x.astype(float))
        assert np.abs(pls.predictions(pls.fit(x, y, 20, train))[-1, :, 0] - expected).max() < 1e-3 * y.std()
        assert np.abs(pls.cross_validate(x, y, fold, 20, 2)[-1, ~train, 0] - expected[~train]).max() < 1e-3 * y.std()


@pytest.mark.parametrize(("columns", "targets"), [(12, 1), (300, 1), (12, 3)])
def test_cross_validation_matches_sklearn(columns, targets):
    x, y = regression(0, columns=columns)
    y = np.column_stack([y, x[:, 4] + y, x[:, 5]])[:, :targets]
    found = pls.cross_validate(x, y, FOLD, 6, 5)
    for count in (1, 6):
        expected = (
            PLSRegression(count, scale=False, tol=1e-14, max_iter=5000)
            .fit(x[FOLD != 2], y[FOLD != 2])
            .predict(x[FOLD == 2])
        )
        np.testing.assert_allclose(found[count - 1, FOLD == 2], expected, atol=2e-3)


def test_kernel_pls_is_linear_pls_on_the_kernels_square_root():
    x, y = regression(1)
    gram = rbf_kernel(x, gamma=0.05)
    root = np.linalg.cholesky(gram)
    expected = PLSRegression(5, scale=False).fit(root[FOLD > 0], y[FOLD > 0]).predict(root)
    weights, intercept = map(np.asarray, pls.coefficients(pls.fit_kernel(gram, y, 5, FOLD > 0), 5))
    np.testing.assert_allclose((gram @ weights + intercept)[:, 0], expected, atol=1e-3)


def test_stops_at_the_numerical_rank():
    x, y = regression(2, columns=3)
    wide = np.column_stack([x, x @ np.random.default_rng(0).normal(size=(3, 20)), np.full(120, 7.0)])
    model = pls.fit(wide, y, 20, FOLD > 0)
    assert (model.lengths > 0).sum() == 3
    np.testing.assert_allclose(
        pls.predictions(model)[-1, :, 0], LinearRegression().fit(x[FOLD > 0], y[FOLD > 0]).predict(x), atol=1e-3
    )
    np.testing.assert_allclose(pls.predictions(pls.fit(wide, np.full(120, 2.0), 20)), 2, atol=1e-5)


def test_clustering_and_aicc_match_sklearn_and_scipy():
    points, mask = np.random.default_rng(0).normal(size=(130, 2)), np.arange(130) < 120
    assert cluster.log_evidence_ratio(points, mask, cluster.nearest(points, cluster.kmeans(points, mask, 2)), 2) < 0
    points[:50] += (3, 7)
    centres = cluster.kmeans(points, mask, 2)
    expected = KMeans(2, n_init=3, random_state=0).fit(points[mask]).cluster_centers_
    np.testing.assert_allclose(np.sort(centres, 0), np.sort(expected, 0), atol=1e-4)

    def aicc(parts, k):
        density = sum(
            len(p) / 120 * stats.multivariate_normal(p.mean(0), np.cov(p.T, ddof=0)).pdf(points[mask]) for p in parts
        )
        return 2 * (k - np.log(density).sum()) + 2 * k * (k + 1) / (120 - k - 1)

    ratio = cluster.log_evidence_ratio(points, mask, cluster.nearest(points, centres), 2)
    np.testing.assert_allclose(
        ratio, (aicc([points[:120]], 5) - aicc([points[:50], points[50:120]], 11)) / 2, rtol=1e-3
    )


def test_pcr_node_matches_sklearn():
    x, y = regression(3)
    node = jax.device_get(hpls.pcr_node(x, y, FOLD, 6))
    expected = make_pipeline(PCA(int(node.components)), LinearRegression()).fit(x, y).predict(x)
    np.testing.assert_allclose(x @ node.weights[0] + node.intercepts[0], expected, atol=1e-3)


def two_regimes(columns, rows=240):
    rng = np.random.default_rng(0)
    x, side = rng.normal(size=(rows, 6)), rng.choice([-1, 1], rows)
    x[:, 0] += 6 * side
    y = side * (1 + x[:, 1]) + 0.5 * x[:, 2]
    return (
        x @ np.linalg.qr(rng.normal(size=(columns, 6)))[0].T
        + rng.normal(0, 0.03 + 0.2 * (columns > rows), (rows, columns))
    ).astype(np.float32), y


@pytest.mark.parametrize("columns", [12, 300])
def test_the_tree_averages_local_sklearn_models_along_each_branch(columns):
    x, y = two_regimes(columns)
    tree, growth = hpls.Config.paper().regress(KEY, x[:120], y[:120], FOLD)
    total, depth = np.zeros((2, 120))
    for rows, count in zip(growth.rows, growth.components):
        total[rows] += PLSRegression(count, scale=False).fit(x[rows].astype(float), y[rows]).predict(x[rows])
        depth[rows] += 1
    assert tree.num_nodes == len(growth.rows) > 1 and min(map(len, growth.rows)) >= 15
    np.testing.assert_allclose(jax.jit(tree.__call__)(x[:120]), total / depth, atol=5e-3)
    np.testing.assert_allclose(jax.vmap(tree)(x.reshape(2, 120, -1)).ravel(), tree(x), atol=1e-4)


@pytest.mark.parametrize(
    "config", [hpls.Config(), hpls.Config(regressor=hpls.pcr_node), rbf_pls.Config(), adasvr.Config()]
)
def test_bent_data_is_fitted_better_than_by_a_line(config):
    x, y = two_regimes(12)
    fitted = (c.regress(KEY, x[:120], y[:120], FOLD)[0] for c in (config, linear_pls.Config()))
    bent, straight = (pcc(y[120:], model.finish(model.encode(x[120:]))) for model in fitted)
    assert bent > straight + 0.08


def test_on_small_nearly_linear_sets_the_tree_is_no_worse_than_a_line():
    for seed in (*range(8), 18, 52, 62, 87):  # the last four tempt a split that does harm
        _, x, y, train = datasets.nearly_linear(seed)
        batch = jaxau.pack(x[train, None], y[train, None])
        tree, line = (hpls.fit(KEY, config, batch)[0] for config in (hpls.Config(), linear_pls.Config()))
        assert pcc(y[~train], hpls.predict(tree, x[~train])) > pcc(y[~train], hpls.predict(line, x[~train])) - 0.002
