"""The ordinal probit likelihood (Rudovic et al., Eq. 3 and 11)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc

__all__ = ["PHASE_LEVELS", "log_probabilities", "thresholds", "unconstrained"]

PHASE_LEVELS = (0, 1, 2, 1)
"""Ordinal level of neutral, onset, apex and offset: onset and offset share the middle bin."""

_LEAST_WIDTH = 1e-3
_FAR = 10.0  # beyond this many standard deviations, the asymptotic series takes over
_LOG_ROOT_2PI = 0.9189385332046727


def thresholds(free: Array) -> Array:
    """Increasing thresholds from unconstrained numbers: the first, then softplus widths."""
    return jnp.cumsum(jnp.concatenate([free[:1], jax.nn.softplus(free[1:]) + _LEAST_WIDTH]))


def unconstrained(bounds: Array) -> Array:
    """Inverse of `thresholds`."""
    width = jnp.maximum(jnp.diff(bounds) - _LEAST_WIDTH, _LEAST_WIDTH)
    return jnp.concatenate([bounds[:1], width + jnp.log(-jnp.expm1(-width))])


def _tail(z: Array) -> tuple[Array, Array]:
    """log Phi(-z) and phi(z) / Phi(-z), for z >= 0. `log_ndtr` loses its float32 gradient far out."""
    near, far = jnp.minimum(z, _FAR), jnp.maximum(z, _FAR)
    mass = 0.5 * erfc(near * 0.5**0.5)
    r = 1 / far**2
    mills = (1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))) / far
    log_density = -0.5 * z**2 - _LOG_ROOT_2PI
    log_mass = jnp.log(jnp.where(z < _FAR, mass, mills)) + jnp.where(z < _FAR, 0, log_density)
    return log_mass, jnp.where(z < _FAR, jnp.exp(-0.5 * near**2 - _LOG_ROOT_2PI - jnp.log(mass)), 1 / mills)


@jax.custom_jvp
def _log_sides(z: Array) -> tuple[Array, Array]:
    """log Phi(z) and log Phi(-z)."""
    small = _tail(jnp.abs(z))[0]
    large = jnp.log1p(-jnp.exp(small))
    return jnp.where(z < 0, small, large), jnp.where(z < 0, large, small)


@_log_sides.defjvp
def _log_sides_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (z,), (dz,) = primals, tangents
    log_mass, steep = _tail(jnp.abs(z))
    mass = jnp.exp(log_mass)
    flat = steep * mass / (1 - mass)
    return _log_sides(z), (jnp.where(z < 0, steep, flat) * dz, -jnp.where(z < 0, flat, steep) * dz)


def log_probabilities(score: Array, bounds: Array, sigma: Array | float = 1.0) -> Array:
    """Log probability of each of L ordered levels, finite far into the tails.

    Args:
        score: Position on the ordinal line, (T,).
        bounds: Increasing thresholds, (L - 1,).
        sigma: Standard deviation of the noise on the line.

    Returns:
        (T, L). Index its columns by `PHASE_LEVELS` for the four phases.

    >>> jnp.exp(log_probabilities(jnp.zeros(1), jnp.zeros(1))).round(3).tolist()
    [[0.5, 0.5]]
    """
    z = jnp.stack([bound - score for bound in bounds]) / sigma  # the gradient of a broadcast is slow on a CPU
    below, above = _log_sides(z)
    left = z[1:] + z[:-1] < 0  # take each difference in the tail where it does not cancel
    larger = jnp.where(left, below[1:], above[:-1])
    smaller = jnp.where(left, below[:-1], above[1:])
    middle = larger + jnp.log(-jnp.expm1(jnp.minimum(smaller - larger, -1e-12)))
    return jnp.concatenate([below[:1], middle, above[-1:]]).T
