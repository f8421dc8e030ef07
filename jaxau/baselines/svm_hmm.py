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

from jaxau import dispatch, parallel
from jaxau.batch import Frames
from jaxau.core import chain, kernels
from jaxau.core.arrays import map_blocks, precise, sample_evenly
from jaxau.core.programs import compiled
from jaxau.data import PHASES, InputError, Task
from jaxau.kcorf import encoders, inputs, problem
from jaxau.kcorf.config import Config as FrontConfig
from jaxau.kcorf.model import Inference, named
from jaxau.kcorf.train import check, macro_f1
from jaxau.study import base, grid, train
from jaxau.study.models import SequenceModel

__all__ = ["Config", "Model", "fit", "predict"]

_apply = compiled(inputs.apply, once=True)


def _needs_dataset(*_: Any) -> Any:
    raise InputError("The SVM-HMM trains with scikit-learn and has no array API. Give it a Dataset.")


fit = dispatch.fits_datasets(_needs_dataset)
predict = dispatch.predicts_datasets(_needs_dataset)


@functools.partial(compiled, once=True, static_argnums=5)
def _fit_inputs(key: Array, front: FrontConfig, frames: Frames, target: Array, held: Array, narrow: bool) -> tuple:
    return problem.fit_inputs(key, front, frames, problem.labels_of(front, frames, target, held), narrow)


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


@compiled
def smooth(emission: Array, transition: Array, link: Array, evidence: Array) -> tuple[Array, Array]:
    """The Viterbi path (N,) and the marginals (N, S) of an HMM."""
    node, edge = jnp.where(evidence[:, None], emission, 0), jnp.where(link[1:, None, None], transition[None], 0)
    return chain.viterbi(node, edge), chain.marginals(node, edge)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(SequenceModel):
    """Emissions are the classifier's log probabilities less `log_prior`."""

    encoder: Any
    front: inputs.Front
    classifier: Any
    log_prior: np.ndarray
    log_transition: np.ndarray
    phased: bool = True

    @functools.cached_property
    def _encoder(self) -> Any:
        return encoders.streaming(self.encoder)

    def encode(self, features: np.ndarray) -> Array:
        return self._encoder(features)

    def label(self, x: np.ndarray, link: np.ndarray, evidence: np.ndarray) -> tuple[Any, Any]:
        """States (N,) and their probabilities (N, S), from calibrated features."""
        return smooth(self.classifier(x) - self.log_prior[None], self.log_transition, link, evidence)

    def infer(self, frames: Frames) -> tuple[Inference, None]:
        x = np.asarray(_apply(self.front, frames)[0])
        states, probabilities = map(np.asarray, self.label(x, *map(np.asarray, (frames.link, frames.people.usable))))
        return Inference(named(states, self.phased), probabilities, probabilities @ (0, 1, 2, 1), None), None  # type: ignore[arg-type]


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

        noise = jax.random.exponential(key, labels.shape)
        rows, real = map(
            np.asarray, sample_evenly(noise, jnp.asarray(labels), len(PHASES), min(self.max_samples, len(x)))
        )
        sample, width = x[rows[real]].astype(float), setting[1] * 2 * x[rows[real]].var(0).sum() + 1e-12
        svm = SVC(C=setting[0], gamma=1 / width).fit(sample, labels[rows[real]])
        # Each margin is linear in the kernel, which the machine needs as one matrix. libsvm packs it by class.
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
        fit_job = functools.partial(self._fit, shape := grid.common_shape(jobs, self.front))
        # Some copies of the features and of their context, and libsvm's cache.
        size = 4 * shape["size"] * (4 * jobs[0].data.recordings[0].features[0].size + 2000) + 4e8
        return parallel.map_jobs(fit_job, jobs, size) if train.parallelisable(self) else map(fit_job, jobs)

    def fit_job(self, job: base.Job) -> tuple[Model, Any]:
        return self._fit(grid.common_shape([job], self.front), job)

    def _fit(self, shape: dict[str, int], job: base.Job) -> tuple[Model, dict[str, Any]]:
        rate, batch, validation = grid.training_batch(job, self.front, shape)
        with train.about(job.au):
            check(self.front, batch, None)
        arrays = (batch.frames, batch.target, batch.per_frame(validation, "validation"), batch.narrow)
        encoder, front, x, frames, labels = jax.device_get(_fit_inputs(job.key, self.front, *arrays))
        empty: Any = dict.fromkeys(("classifier", "log_prior", "log_transition"))
        unfitted = Model(
            **base.described(job, "phase"), rate=rate, encoder=encoder, front=front, phased=bool(labels.phased), **empty
        )
        return self.fit_features(
            unfitted, job.key, x, labels.state, labels.validation, frames.link, frames.people.usable
        )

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

        def learn(setting: Any, coded: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
            steps, joined = np.full((len(PHASES),) * 2, 1e-3), coded[1:] & coded[:-1] & link[1:]
            np.add.at(steps, (labels[:-1][joined], labels[1:][joined]), 1)
            prior = (np.bincount(labels[coded], minlength=len(PHASES)) + 1) / coded.sum()
            classifier = self.classifier(key, setting, x[coded], labels[coded])
            return classifier, np.log(prior), np.log(steps / steps.sum(1, keepdims=True))

        trials = []
        for setting in self.candidates():
            fitted = classifier, prior, transition = learn(setting, (labels >= 0) & ~held)
            emission = np.zeros((len(x), len(PHASES)))
            if held.any():
                emission[held] = classifier(x[held])
            for power in self.prior_powers:
                path = smooth(emission - power * prior, transition, link, evidence & held)[0]
                trials.append((float(macro_f1(jnp.where(held, labels, -1), path, len(PHASES))), setting, power, fitted))
        score, setting, power, fitted = max(trials, key=lambda trial: trial[0])
        classifier, prior, transition = learn(setting, labels >= 0) if self.front.refit else fitted
        model = dataclasses.replace(unfitted, classifier=classifier, log_prior=power * prior, log_transition=transition)
        return model, {"setting": setting, "prior_power": power, "validation_f1": score}
