"""Pure JAX numerics with no I/O, for use under `jit`, `grad` and `vmap`."""

from jaxau.core import calibration, chain, cluster, field, kernels, laplacian, lbfgs, ordinal, pls, subspace

__all__ = ["calibration", "chain", "cluster", "field", "kernels", "laplacian", "lbfgs", "ordinal", "pls", "subspace"]
