"""Folds, protocols and agreement figures."""

from jaxau.evaluation import metrics
from jaxau.evaluation.folds import assign_folds
from jaxau.evaluation.protocols import cross_dataset, cross_validate, learning_curve, train, trials
from jaxau.evaluation.result import Result

__all__ = ["Result", "assign_folds", "cross_dataset", "cross_validate", "learning_curve", "metrics", "train", "trials"]
