"""AdaSVR (Savran et al.): features picked by AdaBoost, then an RBF epsilon-SVR, on scikit-learn."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxau import dispatch, regression
from jaxau.baselines.rbf_pls import Expansion
from jaxau.core.arrays import bucket, pad
from jaxau.regression import Model

__all__ = ["Config", "Model", "fit", "predict"]

fit = dispatch.fits_datasets(regression.fit)
predict = dispatch.predicts_datasets(regression.predict)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Config(regression.Config):
    """Inner folds choose the SVR's cost and width.

    Attributes:
        rounds: Boosted stumps; each picks one feature.
        candidates: Features, drawn at random, that each stump looks at.
        costs: Values of C.
        widths: Multiples of the mean squared distance between rows.
        max_samples: More rows than this are thinned.
    """

    rounds: int = 150
    candidates: int = 200
    costs: tuple[float, ...] = (1.0, 10.0)
    widths: tuple[float, ...] = (0.5, 2.0)
    max_samples: int = 2048

    def regress(self, key: Array, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> tuple[Expansion, dict[str, float]]:
        from sklearn.ensemble import AdaBoostClassifier
        from sklearn.model_selection import GridSearchCV, PredefinedSplit
        from sklearn.svm import SVR
        from sklearn.tree import DecisionTreeClassifier

        rows = regression.thinned(y, self.max_samples)
        x, y, fold = x[rows], y[rows], fold[rows]
        columns = np.arange(x.shape[1])
        if x.shape[1] > self.rounds / 4:
            stump = DecisionTreeClassifier(max_depth=1, max_features=min(self.candidates, x.shape[1]))
            seed = int(jax.random.randint(key, (), 0, 2**31 - 1))
            boosted = AdaBoostClassifier(stump, n_estimators=self.rounds, random_state=seed).fit(x, y > y.mean())
            columns = np.unique([max(tree.tree_.feature[0], 0) for tree in boosted.estimators_])
        x = x[:, columns].astype(float)
        spread = 2 * x.var(0).sum() + 1e-12
        grid = {"C": [cost * y.std() for cost in self.costs], "gamma": [1 / (width * spread) for width in self.widths]}
        search = GridSearchCV(
            SVR(epsilon=0.1 * y.std()), grid, scoring="neg_mean_squared_error", cv=PredefinedSplit(fold)
        )
        svr = search.fit(x, y).best_estimator_
        size = bucket(len(svr.support_))
        bases = pad(svr.support_vectors_, size)
        arrays: list[Any] = [
            np.asarray(a, np.float32) for a in (bases, 1 / svr.gamma, pad(svr.dual_coef_[0], size), svr.intercept_[0])
        ]
        return Expansion(jax.device_put(columns), *arrays), search.best_params_
