"""The outcome of an evaluation: predictions, scores and their uncertainty."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jaxau.data import LABELS, Recording, Task, sorted_aus
from jaxau.evaluation import metrics
from jaxau.results.frames import phase_names
from jaxau.study.base import Config, Model, Prediction

MEAN, WEIGHTED = "mean", "weighted"
HEADLINES = {"phase": ["f1", "event_f1", "kappa", "f1_active"], "intensity": ["pcc", "icc_3_1", "mae", "pcc_active"]}
_RESAMPLES = 2000


class Outcome(NamedTuple):
    """One method's prediction of one AU through one test recording."""

    method: str
    au: str
    fold: int
    recording: Recording
    true: np.ndarray
    prediction: Prediction


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Test predictions of one or more methods.

    `infos` holds each (method, AU)'s diagnostics by fold, and `examples` its model of the first fold.
    """

    task: Task
    outcomes: Sequence[Outcome]
    configs: Mapping[str, Config | None]
    infos: Mapping[tuple[str, str], list[Any]]
    examples: Sequence[Model]

    @classmethod
    def joined(cls, results: Sequence["Result"]) -> "Result":
        """Several methods' results as one, so that they can be compared."""
        outcomes = [outcome for result in results for outcome in result.outcomes]
        configs = {name: config for result in results for name, config in result.configs.items()}
        infos = {key: info for result in results for key, info in result.infos.items()}
        return cls(
            results[0].task, outcomes, configs, infos, [model for result in results for model in result.examples]
        )

    def __repr__(self) -> str:
        return self.to_frame().to_string(index=False, float_format="%.3f")

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, float_format="%.3f")

    def to_frame(self) -> pd.DataFrame:
        """The main columns of `scores`."""
        extra = [f"f1_{name}" for name in LABELS if self.task == "phase" and self.scores[f"f1_{name}"].notna().any()]
        return self.scores[list(dict.fromkeys(["method", "au", "frames", *HEADLINES[self.task], *extra]))]

    @property
    def best_config(self) -> Any:
        """The first method's settings, narrowed to those that validation subjects preferred."""
        name, config = next(((name, config) for name, config in self.configs.items() if config), ("", None))
        if config is None:
            return None
        return config.tuned([info for (method, _), infos in self.infos.items() if method == name for info in infos])

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each method, AU and frame; `true` is empty where not coded."""
        show = phase_names if self.task == "phase" else functools.partial(np.round, decimals=4)
        columns = ("method", "recording", "frame", "subject", "fold", "au", "true", "predicted")
        parts = (
            (
                o.method,
                o.recording.name,
                o.recording.frame,
                o.recording.subject,
                o.fold,
                o.au,
                show(o.true),
                show(o.prediction.values),
            )
            for o in self.outcomes
        )
        return pd.concat([pd.DataFrame(dict(zip(columns, part))) for part in parts], ignore_index=True)

    @functools.cached_property
    def _counts(self) -> dict[tuple[str, str], metrics.Counts]:
        """For each method and AU, counts with a leading axis of subjects."""
        subjects = {s: i for i, s in enumerate(sorted({o.recording.subject for o in self.outcomes}))}
        totals: dict[tuple[str, str], metrics.Counts] = {}
        for o in self.outcomes:
            if self.task == "phase":
                counts = metrics.phase_counts(o.true, o.prediction.values, o.recording.time, o.prediction.probabilities)
            else:
                counts = metrics.intensity_counts(o.true, o.prediction.values)
            total = totals.setdefault(
                (o.method, o.au), {k: np.zeros((len(subjects), *v.shape)) for k, v in counts.items()}
            )
            for name, value in counts.items():
                total[name][subjects[o.recording.subject]] += value
        return totals

    @functools.cached_property
    def _samples(self) -> dict[tuple[str, str], dict[str, np.ndarray]]:
        """Each score on all subjects, then on each resample of them. All methods share the resamples."""
        count = len(next(iter(next(iter(self._counts.values())).values())))
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        weights = np.vstack([np.ones(count), draws])
        score = metrics.phase_scores if self.task == "phase" else metrics.intensity_scores
        samples: dict[tuple[str, str], dict[str, np.ndarray]] = {}
        for method in self.configs:
            aus = sorted_aus(au for name, au in self._counts if name == method)
            each = [score({k: np.tensordot(weights, v, 1) for k, v in self._counts[method, au].items()}) for au in aus]
            samples |= {(method, au): scores for au, scores in zip(aus, each)}
            for row in (MEAN,) if self.task == "phase" else (MEAN, WEIGHTED):
                samples[method, row] = {name: _average(each, name, row == WEIGHTED) for name in each[0]}
        return samples

    @functools.cached_property
    def scores(self) -> pd.DataFrame:
        """Every score for each method and AU, then the mean over AUs; for intensity also weighted by frames."""
        rows = [{"method": m, "au": au} | {k: v[0] for k, v in s.items()} for (m, au), s in self._samples.items()]
        table = pd.DataFrame(rows)
        return table.astype({column: int for column in table if column.startswith("frames")})

    def _people(self, method: str, au: str) -> int:
        return len({o.recording.subject for o in self.outcomes if o.method == method and au in (o.au, MEAN, WEIGHTED)})

    @property
    def intervals(self) -> pd.DataFrame:
        """Each score with its 95% interval from a bootstrap over subjects."""
        rows = [
            (*key, name, *_interval(v, people, *_bounds(name)))
            for key, s in self._samples.items()
            for people in [self._people(*key)]
            for name, v in s.items()
            if "frames" not in name
        ]
        return pd.DataFrame(rows, columns=["method", "au", "score", "value", "low", "high"])

    @property
    def differences(self) -> pd.DataFrame:
        """For each pair of methods, the first's mean score less the second's, with a paired 95% interval."""
        rows = [
            (
                a,
                b,
                name,
                *_interval(
                    self._samples[a, MEAN][name] - self._samples[b, MEAN][name], self._people(a, MEAN), -np.inf, np.inf
                ),
            )
            for a, b in itertools.combinations(self.configs, 2)
            for name in HEADLINES[self.task]
        ]
        return pd.DataFrame(rows, columns=["method", "against", "score", "difference", "low", "high"])

    @property
    def confusion(self) -> pd.DataFrame:
        """Phase frames by coded phase (rows) and predicted phase (columns)."""
        rows = [
            (*key, phase, *row)
            for key, c in self._counts.items()
            for phase, row in zip(LABELS, c["confusion"].sum(0).astype(int))
        ]
        table = pd.DataFrame(rows, columns=["method", "au", "true", *LABELS, "no_face"])
        used = table.active.any() or table[table.true == "active"].iloc[:, 3:].any(axis=None)
        return table if used else table[table.true != "active"].drop(columns="active").reset_index(drop=True)

    @property
    def reliability(self) -> pd.DataFrame:
        """Phase probabilities in ten bins: how many, their mean, and how often the phase was the coded one."""
        rows = []
        for method in self.configs:
            total = np.sum([c["reliability"].sum(0) for (name, _), c in self._counts.items() if name == method], axis=0)
            rows += [(method, int(n), said / n, happened / n) for n, said, happened in total.T if n]
        return pd.DataFrame(rows, columns=["method", "count", "probability", "observed"])


def _average(each: list[dict[str, np.ndarray]], name: str, weighted: bool) -> np.ndarray:
    values = np.array([scores[name] for scores in each])
    if name.startswith("frames"):
        return values.sum(0)
    size = "frames_active" if name.endswith("_active") else "frames"
    weight = np.isfinite(values) * (np.array([scores[size] for scores in each]) if weighted else 1.0)
    return np.nansum(values * weight, 0) / np.where(weight.sum(0) > 0, weight.sum(0), np.nan)


def _interval(values: np.ndarray, people: int, least: float, most: float) -> tuple[float, float, float]:
    """A score and the 95% range of its resamples, widened as Student's t is: from few people they vary too little."""
    value, finite = values[0], values[1:][np.isfinite(values[1:])]
    if people < 2 or not len(finite):
        return value, np.nan, np.nan
    wider = np.sqrt(people / (people - 1)) * special.stdtrit(people - 1, 0.975) / special.ndtri(0.975)
    return value, *np.clip(value + wider * (np.quantile(finite, [0.025, 0.975]) - value), least, most)


def _bounds(score: str) -> tuple[float, float]:
    if score.startswith(("pcc", "icc", "kappa")):
        return -1, 1
    return 0, np.inf if score.startswith(("mae", "brier")) or score.endswith("_ms") else 1
