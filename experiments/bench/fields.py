"""Kernels, the chain, and training Lap-KCORF."""

import functools
import itertools
import tempfile

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score

import jaxau
from bench import numpy_kcorf
from bench.timing import Timed, at_best_spread, faster, timed, within
from jaxau.core import chain, field, kernels
from jaxau.core.lbfgs import LBFGS

KEY = functools.partial(jax.random.key, 0)


@functools.cache
def histograms(people=60, frames=100):
    """The paper's size: 50 regions of 59 bins, three of which follow the AU."""
    rng, recordings = np.random.default_rng(0), []
    face, effect = (
        rng.normal(size=(50, 59)),
        rng.normal(0, 0.25, (50, 59)) * np.isin(np.arange(50), (13, 16, 24))[:, None],
    )
    for person in range(people):
        phase, level = jaxau.synthetic.movements(rng, frames)
        logits = face + rng.normal(0, 0.1, face.shape) + level[:, None, None] * effect
        shares = np.exp(logits) / np.exp(logits).sum(2, keepdims=True)
        recordings.append(
            jaxau.Recording.of(
                rng.multinomial(144, shares).astype(np.uint8), {"AU1_phase": phase}, name=f"p{person}", fps=25
            )
        )
    return jaxau.Dataset(recordings)


def stacked(recordings):
    recordings = list(recordings)
    return np.concatenate([r.features for r in recordings]), np.array(
        [r.labels["AU1_phase"] for r in recordings]
    ).astype(int)


def scipy_intersections(x, bases):
    return np.stack([144 - cdist(x[:, r], bases[:, r], "cityblock") / 2 for r in range(x.shape[1])], 1)


def intersections():
    x = stacked(histograms())[0]
    run = jax.jit(functools.partial(kernels.region_intersections, narrow=True))
    ours, theirs = timed(lambda: run(x, x[::20])), timed(lambda: scipy_intersections(x, x[::20]), 1)
    same = "equal" if (ours.result == theirs.result).all() else "DIFFERENT"
    yield faster("Region intersections, 6,000 x 50 x 300", ours, "SciPy cdist", theirs.warm, same)


def linked(labels):
    link = jnp.asarray(np.arange(labels.size) % labels.shape[1] > 0)
    return field.Chain(link, jnp.ones(labels.size, bool), jnp.ones((4, 4), bool), jnp.zeros((labels.size, 0)))


def chi_loss():
    x, labels = stacked(histograms())
    tensor = kernels.region_intersections(x, x[::20], narrow=True).astype(jnp.float32)
    tensor -= tensor.mean(0)
    spec, frames, flat = (
        field.Spec(),
        linked(labels),
        jnp.asarray(labels.ravel()),
    )
    params = field.initial(spec, tensor.mean(1), flat, 50)
    tensor = tensor.reshape(len(x), -1)

    def loss(params, tensor):
        heads = kernels.chi_heads(tensor, params.weights, params.regions)
        return field.loss(spec, params, heads, frames, flat, field.Penalties(1e-3, 1e-4, 1e-5), jnp.ones(300))

    step, read = jax.jit(jax.value_and_grad(loss)), jax.jit(jnp.sum)
    ours, reading = timed(lambda: step(params, tensor), 15), timed(lambda: read(tensor), 15)
    yield within("CHI loss and gradient", ours, "two reads of the tensor", 2 * reading.warm)


def crf_iteration():
    import pycrfsuite

    rng, labels = np.random.default_rng(0), stacked(histograms())[1]
    x = (rng.normal(size=(*labels.shape, 25)) + rng.normal(0, 0.2, (4, 25))[labels]).astype(np.float32)
    spec = field.Spec(ordinal=False, state_term=True, edge="none", transition_bias=True, complete=True)
    frames, flat, features = linked(labels), jnp.asarray(labels.ravel()), jnp.asarray(x.reshape(-1, 25))
    penalties = field.Penalties(0.0, 1 / labels.size, 1 / labels.size)

    def loss(params, features):
        return field.loss(spec, params, params.weights @ features.T, frames, flat, penalties, jnp.ones(25))

    run, start = jax.jit(LBFGS(loss, 50, tolerance=0).run), field.initial(spec, features, flat)
    ours = timed(lambda: run(start, features), 10)
    trainer = pycrfsuite.Trainer(verbose=False)
    for sequence, states in zip(x, labels):
        trainer.append(
            [{"bias": 1.0} | {str(j): float(v) for j, v in enumerate(row)} for row in sequence], list(map(str, states))
        )

    def peer(iterations):
        trainer.set_params(
            {
                "max_iterations": iterations,
                "c2": 1,
                "epsilon": 0,
                "delta": 0,
                "feature.minfreq": -1e9,
                "feature.possible_transitions": 1,
            }
        )
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(f"{folder}/model")
        return trainer.logparser.iterations

    few, many = timed(lambda: peer(1), 3), timed(lambda: peer(50), 3)
    each = (many.warm - few.warm) / (len(many.result) - 1)
    info = ours.result[1]
    agreement = (
        f"loss {info.value * labels.size:.1f} against {many.result[-1]['loss']:.1f}; {ours.cold:.1f} s to compile"
    )
    yield faster(
        "One CRF iteration, 6,000 frames, 25 features",
        Timed(*[ours.warm / int(info.steps)] * 2),
        "python-crfsuite",
        each,
        agreement,
    )


def chain_scans():
    rng = np.random.default_rng(0)
    node, edge = (jnp.asarray(rng.normal(size=shape), jnp.float32) for shape in ((60_000, 4), (59_999, 4, 4)))
    parallel, scan = (
        timed(functools.partial(jax.jit(functools.partial(chain.marginals, parallel=p)), node, edge), 3)
        for p in (True, False)
    )
    yield faster(
        "Marginals of 60,000 frames, associative scan",
        parallel,
        "lax.scan",
        scan,
        f"within {abs(parallel.result - scan.result).max():.0e}",
    )


def sweep():
    data, grids = (
        histograms(),
        {"laplacian": (1e-4, 1e-3, 1e-2), "ridge": (1e-5, 1e-4, 1e-3), "other": (1e-6, 1e-5, 1e-4)},
    )
    config = jaxau.kcorf.Config.paper(**grids)
    one = config.replace(**{name: grid[1:2] for name, grid in grids.items()})
    ours, single = (timed(lambda c=c: jaxau.cross_validate(KEY(), c, data).scores.f1[0], 1) for c in (config, one))

    # The peer runs one fold and four settings; the rest is scaled up.
    job, _, test = jaxau.evaluation.trials(KEY(), data, "phase")[0]
    x, labels = stacked(r for r in job.data if r.subject not in job.validation)
    rng = np.random.default_rng(0)
    bases = x[np.concatenate([rng.choice(np.flatnonzero(labels == state), 75, replace=False) for state in range(4)])]
    tensor_of = jax.jit(lambda rows: kernels.region_intersections(rows, bases, narrow=True).astype(jnp.float32))
    tensor, (test_x, test_labels) = np.asarray(tensor_of(x)), stacked(test)
    fold, settings = timed(lambda: numpy_kcorf.Fold(tensor, labels), 0), list(itertools.product(*grids.values()))[::8]
    theirs = at_best_spread(lambda each: list(each(lambda s: fold.result.train(s, config.steps), settings)), 0)
    paths = [fold.result.predict(found, np.asarray(tensor_of(test_x))) for found in theirs.result]
    scores = [f1_score(test_labels.ravel(), path.ravel(), average="macro") for path in paths]
    agreement = f"F1 {ours.result:.3f} against {min(scores):.3f} to {max(scores):.3f}"
    work = "Cross-validating Lap-KCORF, 5 folds, 27 settings"
    yield faster(work, ours, "NumPy + SciPy, kernel given", 5 * (fold.warm + 27 / 4 * theirs.warm), agreement)
    yield faster(work, ours, "one setting", single, f"F1 {ours.result:.3f} against {single.result:.3f}")


def scaling():
    def run(data):
        model = jaxau.kcorf.fit(KEY(), jaxau.kcorf.Config(), data, "AU1")[0]
        return jaxau.evaluation.metrics.pcc(
            stacked(data)[1].ravel() > 0, np.concatenate([p.values for p in model.predict(data)]) > 0
        )

    usual, large = (timed(functools.partial(run, histograms(60, frames)), 1) for frames in (100, 1000))
    yield faster(
        "Training and prediction, 60,000 frames",
        large,
        "6,000 frames",
        usual,
        f"r {large.result:.3f} against {usual.result:.3f}",
    )
