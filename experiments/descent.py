"""The optimiser that trains the built-in model's networks."""

import jax
import optax


def descend(loss, weights, steps, rate, decay):
    """AdamW on `loss(weights, key)`, which draws its own batch. Gives NumPy weights."""
    optimiser = optax.adamw(optax.warmup_cosine_decay_schedule(0, rate, steps // 40, steps), weight_decay=decay)

    def step(carry, key):
        weights, state = carry
        updates, state = optimiser.update(jax.grad(loss)(weights, key), state, weights)
        return (optax.apply_updates(weights, updates), state), None

    keys = jax.random.split(jax.random.key(1), steps)
    return jax.device_get(jax.lax.scan(step, (weights, optimiser.init(weights)), keys)[0][0])
