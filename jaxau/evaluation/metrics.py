"""Agreement between coded and predicted frames.

Each recording is first reduced to counts and sums that add up. Scores are functions of their totals,
so pooling recordings, and resampling subjects for a bootstrap, are both additions.
"""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from jaxau.data import ACTIVE, PHASES
from jaxau.results.events import event_spans, frame_edges

__all__ = ["icc", "intensity_counts", "intensity_scores", "pcc", "phase_counts", "phase_scores"]

Counts = dict[str, Any]
OVERLAPS = {"event_f1": 0.0, "event_f1_iou25": 0.25, "event_f1_iou50": 0.5, "event_f1_iou75": 0.75}
BINS = 10


def _ratio(top: Any, bottom: Any) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.nan), where=bottom > 0)


def _event_counts(true: np.ndarray, predicted: np.ndarray, time: np.ndarray | None) -> Counts:
    coded, found = (np.array(event_spans(phase), int).reshape(-1, 2) for phase in (true, predicted))
    shared = np.minimum(coded[:, None, 1], found[None, :, 1]) - np.maximum(coded[:, None, 0], found[None, :, 0])
    iou = shared / (np.diff(coded) + np.diff(found).T - shared)
    uncoded = np.append(0, np.cumsum(np.isnan(true)))
    judged = uncoded[found[:, 1]] == uncoded[found[:, 0]]
    counts: Counts = {"boundary": np.zeros(3)}
    for name, least in OVERLAPS.items():
        fits = (shared > 0) & (iou >= least)
        rows, columns = linear_sum_assignment(np.where(fits, len(coded) + iou, 0), maximize=True)
        rows, columns = rows[fits[rows, columns]], columns[fits[rows, columns]]
        counts[name] = np.array([len(rows), len(coded) - len(rows), judged.sum() - judged[columns].sum()])
        if not least and time is not None:
            edges = frame_edges(time)
            counts["boundary"] = np.append(np.abs(edges[coded[rows]] - edges[found[columns]]).sum(0), len(rows))
    return counts


def phase_counts(
    true: np.ndarray, predicted: np.ndarray, time: np.ndarray | None = None, probabilities: np.ndarray | None = None
) -> Counts:
    """What the phase scores need from one recording. NaN is not coded in `true`, no face in `predicted`."""
    coded = ~np.isnan(true)
    confusion, reliability, brier = np.zeros((5, 6)), np.zeros((3, BINS)), np.zeros(2)
    np.add.at(confusion, (true[coded].astype(int), np.nan_to_num(predicted[coded], nan=5).astype(int)), 1)
    if probabilities is not None:
        both = coded & ~np.isnan(predicted)
        said, state = probabilities[both], true[both].astype(int)
        if ACTIVE in true or ACTIVE in predicted:
            said, state = np.column_stack([said[:, 0], said[:, 1:].sum(1)]), np.minimum(state, 1)
        said, happened = said.ravel(), np.eye(said.shape[1])[state].ravel()
        place = np.minimum((said * BINS).astype(int), BINS - 1)
        reliability = np.array([np.bincount(place, weight, BINS) for weight in (None, said, happened)], float)
        brier = np.array([((said - happened) ** 2).sum(), both.sum()])
    return {"confusion": confusion, "reliability": reliability, "brier": brier} | _event_counts(true, predicted, time)


def _f1_and_kappa(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's F1, and Cohen's kappa. Columns past the last row count as misses."""
    square = confusion[..., : confusion.shape[-2]]
    hits, coded, said = np.einsum("...ii->...i", square), confusion.sum(-1), square.sum(-2)
    chance = _ratio((coded * said).sum(-1), coded.sum(-1))
    return _ratio(2 * hits, coded + said), _ratio(hits.sum(-1) - chance, coded.sum(-1) - chance)


def phase_scores(counts: Counts) -> dict[str, np.ndarray]:
    """Scores from summed `phase_counts`, which may have leading batch axes.

    Where either side calls a frame "active", `f1` and `kappa` judge only neutral against active.
    """
    confusion = counts["confusion"]
    coded_active, said_active = confusion[..., ACTIVE, :].any(), confusion[..., ACTIVE].any()
    by_phase = _f1_and_kappa(confusion[..., :ACTIVE, :])
    binary = _f1_and_kappa(np.add.reduceat(np.add.reduceat(confusion, [0, 1], -2), [0, 1, ACTIVE + 1], -1))
    f1, kappa = binary if coded_active or said_active else by_phase
    scores = {"frames": confusion.sum((-2, -1)), "f1": _ratio(np.nansum(f1, -1), np.isfinite(f1).sum(-1))}
    judged = confusion[..., 1:ACTIVE, :].any() and not said_active if coded_active or said_active else True
    scores |= {f"f1_{name}": by_phase[0][..., i] * (1 if judged else np.nan) for i, name in enumerate(PHASES)}
    scores |= {"f1_neutral": binary[0][..., 0], "f1_active": binary[0][..., 1]}
    scores |= {name: _ratio(2 * counts[name][..., 0], counts[name][..., 0] + counts[name].sum(-1)) for name in OVERLAPS}
    boundary, reliability = counts["boundary"], counts["reliability"]
    return scores | {
        "start_error_ms": 1000 * _ratio(boundary[..., 0], boundary[..., 2]),
        "end_error_ms": 1000 * _ratio(boundary[..., 1], boundary[..., 2]),
        "kappa": kappa,
        "brier": _ratio(counts["brier"][..., 0], counts["brier"][..., 1]),
        "calibration_error": _ratio(
            np.abs(reliability[..., 1, :] - reliability[..., 2, :]).sum(-1), reliability[..., 0, :].sum(-1)
        ),
    }


def _sums(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.array([len(x), x.sum(), y.sum(), x @ x, y @ y, x @ y, np.abs(x - y).sum()])


def _agreement(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """PCC, ICC(3,1) and MAE. With two raters, ICC(3,1) is 2 cov / (var + var)."""
    x, y, xx, yy, xy, error = (_ratio(sums[..., i], sums[..., 0]) for i in range(1, 7))
    xx, yy, xy = (
        np.where(abs(a - b) > 1e-12 * abs(b), a - b, a * 0) for a, b in ((xx, x * x), (yy, y * y), (xy, x * y))
    )
    correlation = np.where((xx > 0) & (yy == 0), 0, _ratio(xy, np.sqrt(np.abs(xx * yy))))
    return correlation, _ratio(2 * xy, xx + yy), error


def intensity_counts(true: np.ndarray, predicted: np.ndarray) -> Counts:
    """What the intensity scores need from one recording."""
    both = ~np.isnan(true + predicted)
    active = both & (true > 0)
    return {"all": _sums(true[both], predicted[both]), "active": _sums(true[active], predicted[active])}


def intensity_scores(counts: Counts) -> dict[str, np.ndarray]:
    """Scores from summed `intensity_counts`: on all frames, and on those coded above 0."""
    scores: dict[str, np.ndarray] = {}
    for part, suffix in (("all", ""), ("active", "_active")):
        names = (f"{name}{suffix}" for name in ("frames", "pcc", "icc_3_1", "mae"))
        scores |= dict(zip(names, (counts[part][..., 0], *_agreement(counts[part]))))
    return scores


def pcc(true: np.ndarray, predicted: np.ndarray) -> float:
    """Pearson's correlation; 0 for a constant prediction."""
    return float(_agreement(_sums(np.asarray(true, float), np.asarray(predicted, float)))[0])


def icc(ratings: np.ndarray) -> float:
    """ICC(3,1) of Shrout and Fleiss for targets by raters: mean covariance over mean variance.

    >>> icc(np.array([[1, 3], [2, 4], [4, 6]]))
    1.0
    """
    covariance = np.cov(np.asarray(ratings, float).T)
    return float(_ratio(covariance.sum() - covariance.trace(), (len(covariance) - 1) * covariance.trace()))
