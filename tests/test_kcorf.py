"""The CORF family on arrays."""

import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, f1, histogram_data, traces

import jaxau
from jaxau import InputError, kcorf
from jaxau.core import chain, corf
from jaxau.core.lbfgs import LBFGS, Status
from jaxau.kcorf import encoders, tangent

CONFIG = kcorf.Config()
XS, YS = [r.features for r in traces(4)], [r.labels["AU12_phase"].astype(int) for r in traces(4)]
BATCH = jaxau.pack(XS, YS, groups=list("abcd"))
MASKS = ~np.eye(4, dtype=bool)


def probabilities(model):
    return np.asarray(kcorf.infer(model, BATCH).probabilities)


@pytest.fixture(scope="module")
def model():
    return kcorf.fit(KEY, CONFIG, BATCH, train=MASKS[0])[0]


def test_vmapped_folds_and_penalties_equal_fits_one_by_one():
    def fold(train, ridge):
        model, _ = kcorf.fit(KEY, CONFIG.replace(ridge=tuple(ridge)), BATCH, train=train)
        return kcorf.decode(model, BATCH)

    ridges = np.outer([1, 1, 2, 3], CONFIG.ridge)
    states = jax.jit(jax.vmap(fold))(MASKS, ridges)
    assert states.shape == (4, 4, 240)
    assert (states == np.array([fold(train, ridge.tolist()) for train, ridge in zip(MASKS, ridges)])).mean() > 0.997
    assert f1(np.ravel(YS).astype(float), np.ravel(states[np.arange(4), np.arange(4)])) > 0.9


def test_a_test_subject_leaves_no_trace(model):
    rng = np.random.default_rng(0)
    other = jaxau.pack([1e4 * rng.normal(size=(200, 2)), *XS[1:]], [rng.integers(0, 4, 200), *YS[1:]], list("zbcd"))
    chex.assert_trees_all_equal(kcorf.fit(KEY, CONFIG, other, train=MASKS[0])[0], model)


def test_the_order_of_sequences_and_of_the_grid_changes_nothing(model):
    backwards = jaxau.pack(XS[::-1], YS[::-1], list("dcba"))
    found, _ = kcorf.fit(KEY, CONFIG.replace(ridge=CONFIG.ridge[::-1]), backwards, train=MASKS[0][::-1])
    chex.assert_trees_all_equal(found[1:], model[1:])
    np.testing.assert_array_equal(kcorf.decode(model, backwards)[::-1], kcorf.decode(model, BATCH))


def test_padding_changes_a_fit_only_by_rounding(model):
    found, _ = kcorf.fit(KEY, CONFIG, jaxau.pack(XS, YS, list("abcd"), size=1500, num_groups=20), train=MASKS[0])
    chex.assert_trees_all_close((found.front, found.bases), (model.front, model.bases), atol=2e-3)
    assert np.abs(probabilities(found) - probabilities(model)).mean() < 2e-3


def test_new_penalties_change_the_model_and_compile_nothing(model):
    compiled = []
    listener = lambda event, *_, **__: compiled.append("backend_compile" in event)  # noqa: E731
    jax.monitoring.register_event_duration_secs_listener(listener)
    smooth, info = kcorf.fit(KEY, CONFIG.replace(laplacian=(30.0,)), BATCH, train=MASKS[0])
    jax.monitoring.unregister_event_duration_listener(listener)
    assert not any(compiled) and info.solver.status == Status.CONVERGED
    assert kcorf.infer(smooth, XS[0]).score.std() < 0.7 * kcorf.infer(model, XS[0]).score.std()


def test_one_sequence_decodes_under_jit_and_plots(model):
    states = jax.jit(kcorf.predict)(model, XS[0])
    np.testing.assert_array_equal(states, kcorf.decode(model, BATCH)[0])
    assert jaxau.plot.phases(kcorf.infer(model, XS[0]), YS[0], fps=25).png().startswith(b"\x89PNG")
    short = kcorf.decode(model, jaxau.pack([XS[0][:100], XS[1]]))
    assert (short[0, 100:] == -1).all() and (short[1] == kcorf.decode(model, BATCH)[1]).all()


def test_each_long_recording_of_a_person_has_its_own_rest(model):
    x, y = np.tile(XS[0], (3, 1)), np.tile(YS[0], 3)
    states = kcorf.decode(model, jaxau.pack([x, x - np.array([[9, 0]])], groups=["a", "a"]))
    assert (states == y[None]).mean() > 0.95


def test_a_held_expression_under_drift_and_gain_is_one_event(model):
    level = np.interp(np.arange(500), [100, 107, 357, 364], [0, 4, 4, 0])
    x = np.random.default_rng(0).normal(0, 0.1, (500, 2))
    x[:, 0] += 0.5 * np.sin(np.arange(500) / 150) - 0.7 * level
    active = np.asarray(kcorf.decode(model, x)) > 0
    assert active[103:361].all() and active[level == 0].mean() < 0.03


def test_starts_and_ends_train_alone_or_beside_phases():
    spans = [np.where(y > 0, 4, 0) for y in YS]
    alone, _ = kcorf.fit(KEY, CONFIG, jaxau.pack(XS, spans), train=MASKS[0])
    assert (kcorf.decode(alone, XS[0]) == spans[0]).mean() > 0.96
    mixed, _ = kcorf.fit(KEY, CONFIG, jaxau.pack(XS, [*spans[:3], YS[3]]), train=MASKS[0])
    assert f1(YS[0].astype(float), np.asarray(kcorf.decode(mixed, XS[0]))) > 0.75  # from four events with phases


def test_a_mask_of_states_means_what_the_numbers_do():
    mask = (YS[0][:, None] > 0) == (np.arange(4) > 0)
    found = [
        kcorf.labels.states_of(CONFIG, batch.target, batch.frames.link, batch.frames.people.usable)
        for batch in (jaxau.pack(XS[:2], [first, YS[1]]) for first in (mask, 4 * (YS[0] > 0)))
    ]
    chex.assert_trees_all_equal(*found)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxau.pack(XS, YS[:3]), "ys has 3 entries for the 4 sequences"),
        (lambda: jaxau.pack(XS[:1], [YS[0][:9]]), r"ys\[0\] is int64 of shape \(9,\), for 240 frames"),
        (lambda: jaxau.pack([XS[0], XS[1][:, :1]]), r"xs\[1\] has features of shape \(1,\)"),
        (lambda: kcorf.fit(KEY, CONFIG, XS), "Give jaxau.pack"),
        (lambda: kcorf.fit(KEY, CONFIG, BATCH, train=[0, 1]), "one True or False for each of the 4 sequences"),
        (lambda: kcorf.fit(KEY, CONFIG, jaxau.pack(XS, [y + 2 for y in YS])), "labels hold 5"),
        (lambda: kcorf.fit(KEY, CONFIG, jaxau.pack(XS)), "no labels"),
        (lambda: kcorf.fit(KEY, CONFIG.replace(ridge=-1), BATCH), "none below 0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_papers_chi_finds_the_region_and_says_that_it_stopped_at_its_limit(monkeypatch):
    data, config = histogram_data(), kcorf.Config.paper(num_bases=24, laplacian=1e-3, ridge=(1e-4, 3e-4))
    counts, labels = [r.features for r in data], [r.labels["AU12_phase"] for r in data]
    with pytest.warns(UserWarning, match="stopped at its limit of 70 steps"):
        model, _ = kcorf.fit(KEY, config, jaxau.pack(counts, labels))
    assert model.region_weights.argmax() == 2 and model.region_weights[2] > 0.5
    assert f1(np.concatenate(labels), np.ravel(kcorf.decode(model, jaxau.pack(counts)))) > 0.82
    # The same from float histograms that `jit` closes over, with the tensor not kept in memory.
    monkeypatch.setattr(tangent, "MOST_BYTES", 0)
    floats = jaxau.pack([x / 200 for x in counts], labels)
    states = jax.jit(lambda key: kcorf.decode(kcorf.fit(key, config, floats)[0], floats))(KEY)
    assert (states[0] == kcorf.decode(model, counts[0])).mean() > 0.85


def test_counts_past_255_are_encoded():
    encoder = encoders.Histogram(np.full((1, 1, 4), 1000), np.zeros(1), np.ones((1, 1)), np.zeros(1))
    x = np.full((1, 1, 4), 2000)
    assert kcorf.encode(encoder, x) == encoders.streaming(encoder)(x) == 4000


def test_the_ordinal_chain_trains_a_network_beneath_it():
    x = np.array([x - np.median(x, 0) for x in XS], np.float32)

    def potentials(params, x):
        return corf.potentials(params["head"], jnp.tanh(x @ params["net"][0]) @ params["net"][1])

    def loss(params, x, y, length):
        return -chain.log_likelihood(*potentials(params, x), y, length=length)

    def total(params):
        return jax.vmap(loss, (None, 0, 0, 0))(params, x[1:], np.array(YS[1:]), np.array([240, 200, 150])).sum() / 590

    start = {"head": corf.init(), "net": (0.3 * jax.random.normal(KEY, (2, 4)), jnp.zeros(4))}
    params, _ = jax.jit(LBFGS(total, 80).run)(start)
    assert f1(YS[0].astype(float), np.asarray(jax.jit(lambda: chain.viterbi(*potentials(params, x[0])))())) > 0.8


@pytest.mark.parametrize("paper", [False, True])
def test_training_and_prediction_lower_for_cuda_and_tpu_in_full_float32(paper):
    config, data = (kcorf.Config.paper if paper else kcorf.Config)(parallel=True), histogram_data()
    program = jax.jit(lambda batch: kcorf.decode(kcorf.fit(KEY, config, batch)[0], batch))
    batch = jaxau.pack([r.features for r in data], [r.labels["AU12_phase"] for r in data])
    traced = program.trace(batch)
    text = traced.lower(lowering_platforms=("cuda", "tpu")).as_text()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products) and "xf64>" not in text
    if not paper:  # see `jaxau.parallel` on batched decompositions
        assert set(
            re.findall(r'lapack_.*num_batch_dims = "(\d)"', traced.lower(lowering_platforms=("cpu",)).as_text())
        ) == {"0"}
