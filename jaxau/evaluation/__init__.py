"""Folds, protocols and agreement figures."""

from jaxau.evaluation import coverage, metrics
from jaxau.evaluation.agreement import agree, score_model
from jaxau.evaluation.folds import assign_folds
from jaxau.evaluation.protocols import cross_dataset, cross_validate, learning_curve, train, trials
from jaxau.evaluation.result import Result

__all__ = [
    "Result",
    "agree",
    "assign_folds",
    "coverage",
    "cross_dataset",
    "cross_validate",
    "learning_curve",
    "metrics",
    "score_model",
    "train",
    "trials",
]
