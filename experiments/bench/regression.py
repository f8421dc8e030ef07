"""PLS and hPLS."""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.cross_decomposition import PLSRegression

import jaxau
from bench.timing import (
    Timed,
    at_best_spread,
    at_best_threads,
    faster,
    in_a_new_process,
    process,
    python,
    side_by_side,
    timed,
)
from jaxau.core import cluster
from jaxau.core import pls as core_pls
from jaxau.core.programs import compiled
from jaxau.evaluation.metrics import pcc


def wide_data(rng, rows, columns, targets=1):
    """Thirty factors and noise; two lighting groups bend the targets."""
    factors, group = rng.normal(size=(rows, 30)), rng.integers(0, 2, rows)
    factors[:, 0] += 6 * group
    x = rng.standard_normal((rows, columns), np.float32)
    x += (factors / np.arange(1, 31) ** 0.5).astype(np.float32) @ rng.standard_normal((30, columns), np.float32)
    y = (
        factors[:, :8] @ rng.normal(size=(8, targets))
        + (group * factors[:, 1])[:, None]
        + rng.normal(size=(rows, targets))
    )
    return x, (y - y.mean(0)) / y.std(0)


def ikpls_fit(x, y, dtype=np.float64):
    from ikpls.numpy import PLS

    model = PLS(algorithm=1, scale_X=False, scale_Y=False, dtype=dtype)
    model.fit(x, y, 20)
    return model


def out_of_fold(fit_predict, x, y, fold):
    predicted = np.zeros((20, len(y)))
    for held in (fold == k for k in np.unique(fold)):
        predicted[:, held] = fit_predict(x[~held], y[~held], x[held])
    return predicted


def with_ikpls(x, y, test):
    return ikpls_fit(x, y, x.dtype.type).predict(test)[..., 0]


def with_sklearn(x, y, test):
    model = PLSRegression(20, scale=False).fit(x, y)
    return np.cumsum(model.transform(test) * model.y_loadings_[0], 1).T + y.mean()


def pls_problem():
    x, y = wide_data(np.random.default_rng(0), 400, 9000)
    return x, y[:, 0], np.arange(400) % 5


def first_pls():
    problem = jax.device_put(pls_problem())
    print(timed(lambda: core_pls.cross_validate(*problem, 20, 5), 0).cold)


def pls():
    x, y, fold = pls_problem()
    on_device = jnp.asarray(x)
    ours = timed(lambda: core_pls.cross_validate(on_device, y, fold, 20, 5), 10)
    peers = (
        ("ikpls, float64", with_ikpls, float),
        ("ikpls, float32", with_ikpls, np.float32),
        ("scikit-learn", with_sklearn, float),
    )
    for name, peer, dtype in peers:
        theirs = at_best_threads(functools.partial(out_of_fold, peer, x.astype(dtype), y.astype(dtype), fold))
        error = np.abs(ours.result[..., 0] - theirs.result).max()
        yield faster("PLS, 5 folds, 20 components, 400 x 9,000", ours, name, theirs.warm, f"within {error:.0e} SD")
        if name == "ikpls, float64":
            yield faster(
                "The same, in a new process", in_a_new_process("regression", "first_pls()"), name, theirs.warm, ""
            )


@jax.jit
def propose(latent, mask):
    centres = cluster.kmeans(latent, mask, 2)
    return centres, cluster.log_evidence_ratio(latent, mask, cluster.nearest(latent, centres), 2)


def ikpls_branches(x, y, fold, test, size):
    """hPLS on ikpls, with jaxau's own clustering: the sum and the count of predictions on each test row's branch."""
    if np.bincount(fold).max() > 0.8 * len(y):
        fold = np.arange(len(y)) * 5 // len(y)
    best = ((out_of_fold(with_ikpls, x, y, fold) - y) ** 2).sum(1).argmin()
    model = ikpls_fit(x, y)
    total, depth = model.predict(test)[best, :, 0], np.ones(len(test))
    latent, test_latent = ((rows - x.mean(0)) @ model.R[:, :2] for rows in (x, test))
    centres, evidence = propose(np.resize(latent, (size, 2)), np.arange(size) < len(y))
    group, route = (((points[:, None] - np.asarray(centres)) ** 2).sum(2).argmin(1) for points in (latent, test_latent))
    if evidence > 0 and np.bincount(group, minlength=2).min() >= 15:
        for s in range(2):
            below = ikpls_branches(x[group == s], y[group == s], fold[group == s], test[route == s], size)
            total[route == s] += below[0]
            depth[route == s] += below[1]
    return total, depth


def nested_problem():
    x, y = wide_data(np.random.default_rng(0), 400, 7200)
    return (x - x.mean(0)) / x.std(0), y[:, 0]


def nested(fit_predict, x, y, each=side_by_side):  # as `cross_validate` runs its folds
    outer = np.arange(400) // 40
    return np.concatenate(list(each(lambda k: fit_predict(x[outer != k], y[outer != k], x[outer == k]), range(10))))


_predict = compiled(jaxau.hpls.Tree.__call__, once=True)


def with_hpls(x, y, test):
    return _predict(jaxau.hpls.Config.paper().regress(None, x, y, np.arange(len(y)) % 5)[0], test)


def first_nested():
    print(timed(functools.partial(nested, with_hpls, *nested_problem()), 0).cold)


def nested_hpls():
    def theirs(x, y, test):
        return np.divide(*ikpls_branches(x, y, np.arange(len(y)) % 5, test, len(y)))

    x, y = nested_problem()
    mine = timed(lambda: nested(with_hpls, x, y))
    peer = at_best_spread(functools.partial(nested, theirs, x.astype(float), y), 1)
    agreement = f"PCC {pcc(y, mine.result):.4f} against {pcc(y, peer.result):.4f}"
    yield faster("Nested hPLS, 10 x 5 folds, 400 x 7,200", mine, "the same on ikpls", peer.warm, agreement)
    again = in_a_new_process("regression", "first_nested()")
    yield faster("The same, in a new process", again, "the same on ikpls", peer.warm, "")


def intensity_study(x, levels, subjects):
    """One recording for each subject, with AU1 upwards."""
    parts = zip(np.array_split(x, subjects), np.array_split(levels, subjects))
    return jaxau.Dataset(
        [
            jaxau.Recording.of(rows, {f"AU{i + 1}_intensity": v for i, v in enumerate(y.T)}, name=f"s{n}")
            for n, (rows, y) in enumerate(parts)
        ]
    )


def paper_experiment():
    rng = np.random.default_rng(0)
    x, y = wide_data(rng, 2902, 7200, 25)
    data = intensity_study(x, np.clip(np.rint(3 + y), 1, 5) * (rng.random(y.shape) < rng.uniform(0.06, 0.2, 25)), 105)
    tree, kernel = (
        timed(lambda c=c: jaxau.cross_validate(jax.random.key(0), c, data, folds=10).scores.pcc.iloc[-1], 0)
        for c in (jaxau.hpls.Config.paper(), jaxau.rbf_pls.Config.paper())
    )
    work = "The paper's hPLS experiment: 2,902 samples, 25 AUs, 10 folds"
    yield faster(work, tree, "our RBF PLS", kernel, f"PCC {tree.result:.3f} against {kernel.result:.3f}")


def train_large():
    rng = np.random.default_rng(0)
    effect, recordings = rng.standard_normal(7200, np.float32) / 20, []
    for n in range(50):
        level = jaxau.synthetic.movements(rng, 2000)[1].astype(np.float32)
        x = (
            rng.standard_normal((2000, 7200), np.float32)
            + rng.standard_normal(7200, np.float32)
            + level[:, None] * effect
        )
        recordings.append(jaxau.Recording.of(x, {"AU1_intensity": level}, name=f"s{n}"))
    print(
        timed(lambda: jaxau.hpls.fit(jax.random.key(0), jaxau.hpls.Config(), jaxau.Dataset(recordings), "AU1"), 0).cold
    )


def large_training():
    _, peak, seconds = process(sys.executable, "-c", python("regression", "train_large()"))
    ours = Timed(float(seconds), float(seconds))
    yield faster("Training hPLS, 100,000 x 7,200", ours, "", None, f"{peak:,.0f} MB, of which the data are 2,880")
