"""The SVM-HMM hybrid (Valstar and Pantic): a frame classifier, smoothed by a hidden Markov model."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core import chain, kernels, threads
from jaxau.core.arrays import bucket, map_blocks, precise, sample_evenly
from jaxau.data import PHASES, Recording, Task
from jaxau.models.corf import arrays, inputs, problems
from jaxau.models.corf.config import Config as FrontConfig
from jaxau.models.frames import pack, positions, regrid, unpack
from jaxau.study import base
from jaxau.study.base import fit, predict

__all__ = ["Config", "Model", "fit", "predict"]

_encode_training = jax.jit(arrays.encode_training, static_argnums=2)
_apply = jax.jit(inputs.apply)


class Machine(NamedTuple):
    """An RBF SVM and the logistic map from its margins to log probabilities, folded into one."""

    bases: Array
    width: Array
    weights: Array  # (M, S)
    intercepts: Array

    @precise
    def __call__(self, x: Array) -> Array:
        logits = map_blocks(lambda rows: kernels.rbf(rows, self.bases, self.width) @ self.weights, jnp.asarray(x), 1024)
        return jax.nn.log_softmax(logits + self.intercepts[None])


@jax.jit
def smooth(emission: Array, transition: Array, link: Array, evidence: Array) -> tuple[Array, Array]:
    """The Viterbi path (N,) and the marginals (N, S) of an HMM."""
    node, edge = jnp.where(evidence[:, None], emission, 0), jnp.where(link[1:, None, None], transition[None], 0)
    return chain.viterbi(node, edge), chain.marginals(node, edge)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model(base.Model):
    """Emissions are the classifier's log probabilities less `log_prior`."""

    rate: float | None
    encoder: Any
    front: inputs.Front
    classifier: Any
    log_prior: np.ndarray
    log_transition: np.ndarray

    @functools.cached_property
    def _encoder(self) -> Any:
        return inputs.compiled(self.encoder)

    def encode(self, features: np.ndarray) -> Array:
        return self._encoder(features)

    def label(self, x: np.ndarray, link: np.ndarray, evidence: np.ndarray) -> tuple[Any, Any]:
        """States (N,) and their probabilities (N, S), from calibrated features."""
        return smooth(self.classifier(x) - self.log_prior[None], self.log_transition, link, evidence)

    def finish(self, recordings: Sequence[Recording]) -> list[base.Prediction]:
        even = [regrid(r, self.rate) for r in recordings]
        frames = pack(even, bucket(sum(map(len, even)), 1024))
        labelled = self.label(np.asarray(_apply(self.front, *frames)), frames.link, np.asarray(frames.people.usable))
        outputs = (unpack(part, even) for part in labelled)
        predictions = []
        for recording, states, probabilities in zip(recordings, *outputs):
            nearest = np.rint(positions(recording, self.rate)).astype(int)
            values, probabilities = np.where(recording.face, states[nearest], np.nan), probabilities[nearest]
            predictions.append(base.Prediction(values, probabilities @ (0, 1, 2, 1), probabilities))
        return predictions


@dataclasses.dataclass(frozen=True)
class Config(base.Method):
    """Validation subjects choose the cost, the width and the prior's power.

    Attributes:
        front: Gives the calibration and context, exactly as the CORF family has them.
        costs: Values of C.
        widths: Multiples of the mean squared distance between frames.
        prior_powers: How much of the phases' prior is divided out of the classifier's output.
        max_samples: Frames that the SVM trains on, drawn evenly from the phases.
    """

    front: FrontConfig = dataclasses.field(default_factory=lambda: FrontConfig(kernel="rbf"))
    costs: tuple[float, ...] = (1.0, 10.0)
    widths: tuple[float, ...] = (0.5, 2.0)
    prior_powers: tuple[float, ...] = (0.0, 0.5, 1.0)
    max_samples: int = 8000
    task: Task = dataclasses.field(default="phase", init=False, repr=False)

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """No calibration, context or refit."""
        return cls(FrontConfig.paper(kernel="rbf")).replace(**changes)

    def candidates(self) -> list[Any]:
        """The classifier's settings to try."""
        return list(itertools.product(self.costs, self.widths))

    def classifier(self, key: Array, setting: Any, x: np.ndarray, labels: np.ndarray) -> Any:
        """Learn from coded frames a function that gives log probabilities of the phases, (N, 4)."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.svm import SVC

        rows, real = map(
            np.asarray, sample_evenly(key, jnp.asarray(labels), len(PHASES), min(self.max_samples, len(x)))
        )
        sample, width = x[rows[real]].astype(float), setting[1] * 2 * x[rows[real]].var(0).sum() + 1e-12
        svm = SVC(C=setting[0], gamma=1 / width).fit(sample, labels[rows[real]])
        owner = np.repeat(np.arange(len(svm.classes_)), svm.n_support_)
        pairs = itertools.combinations(range(len(svm.classes_)), 2)
        dual = np.column_stack(
            [svm.dual_coef_[j - 1] * (owner == i) + svm.dual_coef_[i] * (owner == j) for i, j in pairs]
        )
        bases = jnp.asarray(svm.support_vectors_, jnp.float32)
        margins = precise(map_blocks)(lambda block: kernels.rbf(block, bases, width) @ dual, jnp.asarray(x), 1024)
        logistic = LogisticRegression(max_iter=500).fit(np.asarray(margins, float), labels)
        weights, intercepts = np.zeros((len(dual), len(PHASES))), np.full(len(PHASES), -1e4)
        scored = svm.classes_[-len(logistic.intercept_) :]  # with two classes, only the second has a score
        intercepts[svm.classes_] = 0
        weights[:, scored], intercepts[scored] = dual @ logistic.coef_.T, logistic.intercept_
        return Machine(*(np.asarray(part, np.float32) for part in (bases, width, weights, intercepts)))  # type: ignore[arg-type]

    def fit_all(self, jobs: Sequence[base.Job]) -> Iterator[tuple[Model, Any]]:
        plans = [problems.plan(self.front, job) for job in jobs]
        shape = problems.common_shape(plans)

        def fit_plan(plan: problems.Plan) -> tuple[Model, Any]:
            return self._fit(plan, plan.problem(*shape))

        # Some copies of the features and of their context, and libsvm's cache.
        size = 4 * shape[0] * (4 * jobs[0].data.recordings[0].features[0].size + 2000) + 4e8
        return threads.map_jobs(fit_plan, plans, size) if self.spreads else map(fit_plan, plans)

    def fit_job(self, job: base.Job) -> tuple[Model, Any]:
        return next(self.fit_all([job]))

    def _fit(self, plan: problems.Plan, problem: arrays.Problem) -> tuple[Model, dict[str, Any]]:
        encoder, front, z = _encode_training(self.front, problem, problems.promises([plan]).narrow)
        link, people = problem.frames.link, problem.frames.people
        encoder, front = jax.device_get((encoder, front))
        unfitted = Model(*base.described(plan.job, "phase"), plan.rate, encoder, front, None, np.zeros(0), np.zeros(0))
        frames = map(
            np.asarray, (_apply(front, z, link, people), problem.labels, problem.validation, link, people.usable)
        )
        return self.fit_features(unfitted, jax.random.wrap_key_data(problem.key), *frames)

    def fit_features(
        self,
        unfitted: Model,
        key: Array,
        x: np.ndarray,
        labels: np.ndarray,
        held: np.ndarray,
        link: np.ndarray,
        evidence: np.ndarray,
    ) -> tuple[Model, dict[str, Any]]:
        """Complete a model from calibrated features (N, D), tuning on the `held` frames."""

        def train(setting: Any, coded: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
            steps, joined = np.full((len(PHASES),) * 2, 1e-3), coded[1:] & coded[:-1] & link[1:]
            np.add.at(steps, (labels[:-1][joined], labels[1:][joined]), 1)
            prior = (np.bincount(labels[coded], minlength=len(PHASES)) + 1) / coded.sum()
            classifier = self.classifier(key, setting, x[coded], labels[coded])
            return classifier, np.log(prior), np.log(steps / steps.sum(1, keepdims=True))

        trials = []
        for setting in self.candidates():
            fitted = classifier, prior, transition = train(setting, (labels >= 0) & ~held)
            emission = np.zeros((len(x), len(PHASES)))
            if held.any():
                emission[held] = classifier(x[held])
            for power in self.prior_powers:
                path = smooth(emission - power * prior, transition, link, evidence & held)[0]
                trials.append(
                    (float(arrays.macro_f1(jnp.where(held, labels, -1), path, len(PHASES))), setting, power, fitted)
                )
        score, setting, power, fitted = max(trials, key=lambda trial: trial[0])
        classifier, prior, transition = train(setting, labels >= 0) if self.front.refit else fitted
        model = dataclasses.replace(unfitted, classifier=classifier, log_prior=power * prior, log_transition=transition)
        return model, {"setting": setting, "prior_power": power, "validation_f1": score}
