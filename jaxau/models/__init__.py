"""Models. Each module offers `Config`, `Model`, `fit` and `predict`."""
