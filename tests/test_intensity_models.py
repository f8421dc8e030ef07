import chex
import jax
import numpy as np
import pytest
from helpers import KEY, trace, traces

import jaxau
from jaxau import Dataset, InputError, Recording, hpls
from jaxau.evaluation.metrics import icc
from jaxau.study import methods, train


def errors(model, recording, others=()):
    return np.abs(model.predict([recording, *others])[0].values - recording.labels["AU12_intensity"])


@pytest.fixture(scope="module")
def model():
    """A second column gives a rough answer with no calibration."""
    return hpls.fit(KEY, hpls.Config(), Dataset([hinted(r) for r in traces(8)]), "AU12")[0]


def hinted(r):
    hint = r.labels["AU12_intensity"] + np.random.default_rng(int(r.name[1:])).normal(0, 0.5)
    return r.replace(features=r.features + np.outer(hint, [0, 1]))


def only(r, rows):
    return Recording.of(r.features[rows], {c: v[rows] for c, v in r.labels.items()}, name=r.name)


@pytest.mark.filterwarnings("ignore:The kernel bases")
@pytest.mark.parametrize("name", jaxau.METHODS["intensity"])
def test_every_method_learns_stays_in_range_and_survives_a_file(name, tmp_path):
    (trained,) = jaxau.train(KEY, jaxau.method("intensity", name)[0], traces(4))
    jaxau.save(tmp_path / "model", trained)
    new = trace(9)
    values = trained.predict([new])[0].values
    assert methods.name_of(trained) == name
    assert (
        icc(np.column_stack([values, new.labels["AU12_intensity"]])) > 0.95
        and values.min() >= 0
        and values.max() <= 5.0001
    )
    np.testing.assert_array_equal(jaxau.load(tmp_path / "model")[0].predict([new])[0].values, values)


def test_a_single_image_gets_an_answer_and_a_named_neutral_sharpens_it(model):
    person = hinted(trace(20))
    peak, rest = only(person, [person.labels["AU12_intensity"].argmax()]), only(person, [0])
    assert errors(model, peak) < 1.5
    assert errors(model, peak, [rest.replace(neutral=np.ones(1, bool))]) < 0.4


def test_a_held_expression_keeps_its_intensity(model):
    person = hinted(trace(21))
    top = person.labels["AU12_intensity"].argmax()
    assert errors(model, only(person, np.r_[np.arange(5).repeat(3), [top] * 200])).mean() < 0.4


def test_the_paper_leaves_zeros_out():
    result = jaxau.cross_validate(KEY, hpls.Config.paper(), traces(4))
    assert (result.predictions.true.dropna() > 0).all() and (result.infos["model", "AU12"][0].target > 0).all()


@pytest.mark.filterwarnings("ignore:.*There are only")
@pytest.mark.parametrize("name", ["hpls", "pls", "rbf-pls", "adasvr"])
def test_degenerate_data_gives_finite_answers_or_a_message(name):
    config, rng = jaxau.method("intensity", name)[0], np.random.default_rng(0)

    def fit(x, y):
        return hpls.fit(KEY, config, Dataset([Recording.of(x, {"AU12_intensity": y})]), "AU12")[0]

    y = np.tile([0.0, 1, 3, 5], 5)
    x = np.column_stack([y, 2 * y, np.ones(20), np.tile(rng.normal(size=4), 5)])  # duplicates, rank 2, a constant
    for rows in (slice(None), slice(4)):
        values = fit(x[rows], y[rows]).predict([Recording.of(x)])[0].values
        assert np.isfinite(values).all() and np.corrcoef(values, y)[0, 1] > 0.8
    with pytest.raises(InputError, match="1 distinct intensity"):
        fit(x, np.full(20, 2.0))
    with pytest.raises(InputError, match="constant"):
        fit(np.ones((20, 2)), y)


def test_thinning_is_announced_and_keeps_every_active_frame(monkeypatch):
    monkeypatch.setattr(train, "MOST_VALUES", 2000)
    rare = [
        only(r, np.r_[np.arange(60), np.tile(np.flatnonzero(r.labels["AU12_intensity"] == 0), 9)]) for r in traces(4)
    ]
    with pytest.warns(UserWarning, match="at most 1,000 frames. It keeps every active frame"):
        trained, info = hpls.fit(KEY, hpls.Config(), Dataset(rare), "AU12")
    assert len(info.target) == 1000 and (info.target > 0).sum() == sum(
        (r.labels["AU12_intensity"] > 0).sum() for r in rare
    )
    assert errors(trained, trace(9)).mean() < 0.2


@pytest.mark.parametrize("config", [hpls.Config(), hpls.Config.paper(), jaxau.pls.Config()])
def test_a_large_wide_study_trains_on_every_frame_and_as_well(config, monkeypatch):
    rng = np.random.default_rng(0)
    mix = rng.normal(0, 0.2, (2, 300))
    *known, new = (
        r.replace(features=np.float32(r.features @ mix + rng.normal(size=(len(r), 300))), columns=()) for r in traces(6)
    )
    whole, info = hpls.fit(KEY, config, Dataset(known), "AU12")
    monkeypatch.setattr(train, "MOST_VALUES", 280 * len(info.target))
    reduced, also = hpls.fit(KEY, config, Dataset(known), "AU12")
    assert len(also.target) == len(info.target) and not np.array_equal(reduced.weights.scale, whole.weights.scale)
    assert errors(reduced, new).mean() < errors(whole, new).mean() + 0.05


@pytest.mark.parametrize("method", [hpls, jaxau.pls, jaxau.rbf_pls])
def test_arrays_take_any_targets_in_any_unit_and_a_test_subject_leaves_no_trace(method):
    rng = np.random.default_rng(0)
    xs = list(rng.normal(50, 1, (5, 60, 2)))
    ys, train = [1e3 * (x[:, 0] - x[:, 1]) for x in xs], np.arange(5) > 0
    batch = jaxau.pack(xs, ys)
    model, _ = method.fit(KEY, method.Config(), batch, train=train)
    found = jax.jit(method.predict)(model, xs[0])
    assert np.abs(found - ys[0]).mean() < 50
    np.testing.assert_allclose(method.predict(model, batch)[0], found, atol=10)
    other = jaxau.pack([xs[0][:9] * 7, *xs[:0:-1]], [ys[0][:9], *ys[:0:-1]], size=999)
    chex.assert_trees_all_equal(method.fit(KEY, method.Config(), other, train=train)[0], model)
    with pytest.raises(InputError, match=r"shape \(1,\), but the model was fitted on \(2,\)"):
        method.predict(model, xs[0][:, :1])


def test_the_tree_lowers_for_cuda_and_tpu(model):
    x, y, fold = np.zeros((64, 2), np.float32), np.zeros(64, np.float32), np.zeros(64, np.int32)
    for function, arguments in ((model.regressor.__call__, (x,)), (lambda *a: hpls.pls_node(*a, 5), (x, y, fold))):
        text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()
        assert text.count("stablehlo.dot_general") == text.count("precision = [HIGHEST") > 0
