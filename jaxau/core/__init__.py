"""Pure JAX numerics, for use under `jit`, `grad` and `vmap`."""

from jaxau.core import (
    calibration,
    chain,
    cluster,
    context,
    corf,
    field,
    kernels,
    laplacian,
    lbfgs,
    nodes,
    ordinal,
    pls,
    ridge,
    subspace,
)

__all__ = [
    "calibration",
    "chain",
    "cluster",
    "context",
    "corf",
    "field",
    "kernels",
    "laplacian",
    "lbfgs",
    "nodes",
    "ordinal",
    "pls",
    "ridge",
    "subspace",
]
