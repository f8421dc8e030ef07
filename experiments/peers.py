"""Other people's sequence models, on the same calibrated features and validation subjects as ours."""

import dataclasses
import itertools
import tempfile

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import jaxau


@dataclasses.dataclass(frozen=True)
class BoostedHMM(jaxau.svm_hmm.Config):
    """Gradient boosting in the SVM's place."""

    def candidates(self):
        return list(itertools.product((6, 31), (60, 200)))

    def classifier(self, key, setting, x, labels):
        leaves, rounds = setting
        options = {
            "l2_regularization": 1.0,
            "max_features": min(1.0, 30 / x.shape[1]),
            "early_stopping": False,
            "random_state": 0,
        }
        model = HistGradientBoostingClassifier(max_leaf_nodes=leaves, max_iter=rounds, **options).fit(x, labels)
        return lambda rows: np.log(model.predict_proba(rows) @ np.eye(4)[model.classes_] + 1e-12)


def _items(x):
    return [{"bias": 1.0} | dict(zip(map(str, range(len(row))), row)) for row in x.tolist()]


def _tag(content, x):
    import pycrfsuite

    tagger = pycrfsuite.Tagger()
    with tagger.open_inmemory(content):
        return np.array(tagger.tag(_items(x)), int)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Tagger(jaxau.svm_hmm.Model):
    def label(self, x, link, evidence):
        path = np.concatenate([_tag(self.classifier, part) for part in np.split(x, np.flatnonzero(~link)[1:])])
        return path, np.eye(4)[path]


@dataclasses.dataclass(frozen=True)
class CRFSuite(jaxau.svm_hmm.Config):
    """python-crfsuite's linear-chain CRF, trained on the coded runs of frames."""

    def fit_features(self, unfitted, key, x, labels, held, link, evidence):
        import pycrfsuite

        def runs(mask):
            pieces = np.split(np.arange(len(x)), np.flatnonzero(~link | np.diff(mask, prepend=False)))
            return [rows for rows in pieces if len(rows) and mask[rows[0]]]

        def train(mask, ridge):
            trainer = pycrfsuite.Trainer(verbose=False)
            for rows in runs(mask & (labels >= 0)):
                trainer.append(_items(x[rows]), list(map(str, labels[rows])))
            trainer.set_params(
                {"c2": ridge, "max_iterations": 150, "feature.minfreq": -1e9, "feature.possible_transitions": 1}
            )
            with tempfile.NamedTemporaryFile() as file:
                trainer.train(file.name)
                return file.read()

        def score(ridge):
            content, path = train(~held, ridge), np.zeros(len(x), int)
            for rows in runs(held):
                path[rows] = _tag(content, x[rows])
            return jaxau.kcorf.macro_f1(np.where(held, labels, -1), path, 4)

        ridge = max((0.01, 0.3, 10.0, 300.0), key=score)
        return _Tagger(**vars(unfitted) | {"classifier": train(labels >= 0, ridge)}), {"setting": ridge}


def peers(front):
    """The three peers behind a given front end."""
    return {"crfsuite": CRFSuite(front), "svm-hmm": jaxau.svm_hmm.Config(front), "boosting-hmm": BoostedHMM(front)}
