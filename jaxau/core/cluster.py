"""Splitting a latent space, and judging the split by AICc (Gehrig et al., Eq. 6 and 7)."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxau.core.arrays import masked_mean, precise

__all__ = ["aicc", "kmeans", "log_evidence_ratio", "mixture_log_likelihood", "nearest"]


def _distances(points: Array, centres: Array) -> Array:
    """Squared distances, (S, N)."""
    return sum((points[None, :, i] - centres[:, i, None]) ** 2 for i in range(points.shape[1]))  # type: ignore[return-value]


def nearest(points: Array, centres: Array) -> Array:
    """The nearest of `centres` (S, L) to each of `points` (N, L)."""
    return _distances(points, centres).argmin(0)


@precise
def kmeans(points: Array, mask: Array, num_groups: int, steps: int = 15) -> Array:
    """Centres (S, L) of the masked points: the best of one even start along each axis."""

    def start_along(axis: Array) -> tuple[Array, Array]:
        def refine(_: Array, centres: Array) -> Array:
            member = jax.nn.one_hot(nearest(points, centres), num_groups, dtype=points.dtype, axis=0) * mask[None]
            count = member.sum(1, keepdims=True)
            return jnp.where(count > 0, member @ points / jnp.maximum(count, 1), centres)

        spots = jnp.linspace(-1, 1, num_groups, dtype=points.dtype)
        centres = lax.fori_loop(0, steps, refine, mean[None] + jnp.outer(spots, spread * axis))
        return centres, mask @ _distances(points, centres).min(0)

    points = jnp.asarray(points)
    mean = masked_mean(points, mask)
    spread = jnp.sqrt(masked_mean((points - mean[None]) ** 2, mask))
    centres, cost = lax.map(start_along, jnp.eye(points.shape[1], dtype=points.dtype))
    return centres[cost.argmin()]


@precise
def mixture_log_likelihood(points: Array, mask: Array, group: Array, num_groups: int) -> Array:
    """Log-likelihood of a Gaussian mixture in two dimensions, with one component fitted to each group."""
    x, y = (points - masked_mean(points, mask)[None]).T
    floor = 1e-6 * masked_mean(x**2 + y**2, mask) + 1e-15

    def component(member: Array) -> Array:
        dx, dy = x - masked_mean(x, member), y - masked_mean(y, member)
        xx, xy, yy = (masked_mean(product, member) for product in (dx * dx + floor, dx * dy, dy * dy + floor))
        determinant = xx * yy - xy**2
        distance = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinant
        return jnp.log(member.sum() / mask.sum() / (2 * jnp.pi)) - 0.5 * (jnp.log(determinant) + distance)

    density = jax.nn.logsumexp(jnp.stack([component(mask & (group == s)) for s in range(num_groups)]), axis=0)
    return jnp.where(mask, density, 0).sum()


def aicc(log_likelihood: Array, num_params: int, num_samples: Array) -> Array:
    """Eq. 6; infinite where there are too few samples for so many parameters."""
    spare = num_samples - num_params - 1
    correction = jnp.where(spare > 0, 2 * num_params * (num_params + 1) / jnp.maximum(spare, 1), jnp.inf)
    return 2 * (num_params - log_likelihood) + correction


def log_evidence_ratio(points: Array, mask: Array, group: Array, num_groups: int) -> Array:
    """The log of Eq. 7's left side for points (N, 2): S Gaussians against one."""
    one = aicc(mixture_log_likelihood(points, mask, jnp.zeros_like(group), 1), 5, mask.sum())
    several = aicc(mixture_log_likelihood(points, mask, group, num_groups), 6 * num_groups - 1, mask.sum())
    return jnp.where(jnp.isfinite(several), (one - several) / 2, -jnp.inf)
