"""Lap-KCORF in NumPy and SciPy, for sequences of one length: the benchmark's peer.

It has analytic gradients, a precomputed float32 kernel tensor, and jaxau's objective, whitening,
stages, step limits and tolerance.
"""

import numpy as np
from scipy import linalg, optimize, special

LEVELS = np.array([0, 1, 2, 1])
SIMILARITY = 1 - np.abs(np.arange(3)[:, None] - np.arange(3)) / 2
EDGE_STRIDE = 6.0


def nodes(score, bounds):
    """Log probabilities of the three levels (N, 3), and their derivatives in each threshold."""
    z = np.stack([bounds[0] - score, bounds[1] - score])
    density, below, above = -(z**2) / 2 - np.log(2 * np.pi) / 2, special.log_ndtr(z), special.log_ndtr(-z)
    larger, smaller = np.where(z.sum(0) < 0, below[::-1], above)
    middle = larger + np.log(-np.expm1(np.minimum(smaller - larger, -1e-12)))
    zero = np.zeros_like(score)
    first = np.stack([np.exp(density[0] - below[0]), -np.exp(density[0] - middle), zero], 1)
    second = np.stack([zero, np.exp(density[1] - middle), -np.exp(density[1] - above[1])], 1)
    return np.stack([below[0], middle, above[1]], 1), first, second


def forward_backward(node, edge):
    """Log partition, marginals and pair marginals of a batch (B, T, S)."""
    steps = edge + node[:, 1:, None]
    top = steps.max((2, 3), keepdims=True)
    steps = np.exp(steps - top) + 1e-300
    ahead, behind, scale = np.empty_like(node), np.ones_like(node), np.empty(node.shape[:2])
    ahead[:, 0], scale[:, 0] = special.softmax(node[:, 0], 1), 1
    for t in range(1, node.shape[1]):
        message = (ahead[:, t - 1, None] @ steps[:, t - 1])[:, 0]
        scale[:, t] = message.sum(1)
        ahead[:, t] = message / scale[:, t, None]
    for t in range(node.shape[1] - 1, 0, -1):
        behind[:, t - 1] = (steps[:, t - 1] @ behind[:, t, :, None])[..., 0] / scale[:, t, None]
    pairs = ahead[:, :-1, :, None] * steps * (behind / scale[..., None])[:, 1:, None]
    return np.log(scale).sum() + top.sum() + special.logsumexp(node[:, 0], 1).sum(), ahead * behind, pairs


class Fold:
    """One training set: its centred tensor (N, R, M) and labels (B, T)."""

    def __init__(self, tensor, labels):
        self.centre, self.labels, self.level = tensor.mean(0), labels, LEVELS[labels.ravel()]
        self.regions, self.bases = tensor.shape[1:]
        self.tensor = (tensor - self.centre).reshape(len(tensor), -1)
        uniform = self.tensor.reshape(tensor.shape).mean(1).astype(float)
        variance, axes = np.linalg.eigh(uniform.T @ uniform / len(uniform))
        self.shrink = variance.sum() / (np.maximum(variance, 0) + 2e-3 * variance.sum())
        self.basis = axes * np.sqrt(self.shrink / variance.sum())
        self.member, self.chosen = np.eye(3)[self.level], np.eye(4)[labels]
        self.chosen_pairs = self.chosen[:, :-1, :, None] * self.chosen[:, 1:, None]
        self.start = self._klpp(uniform @ self.basis)

    def _klpp(self, features):
        degree = self.member @ SIMILARITY @ self.member.mean(0)
        centred = features - degree @ features / degree.sum()
        gram, sums = centred.T @ (centred * degree[:, None]), self.member.T @ centred
        gram += 1e-2 * np.diag(gram).mean() * np.eye(len(gram))
        direction = linalg.eigh(sums.T @ SIMILARITY @ sums, gram, subset_by_index=[len(gram) - 1] * 2)[1][:, 0]
        score = features @ direction
        means = score @ self.member / self.member.sum(0)
        scale = np.sign(means[2] - means[0]) / np.sqrt((score - means[self.level]).var() + 0.05 * score.var())
        low, high = (means[1:] + means[:-1]) / 2 * scale
        return np.concatenate(
            [direction * scale, np.zeros(self.regions), [low, np.log(np.expm1(abs(high - low) + 0.1))], np.zeros(16)]
        )

    def unpack(self, x):
        weights, logits, free, edge = np.split(x, np.cumsum([self.bases, self.regions, 2]))
        return (
            weights,
            logits,
            free,
            free[0] + np.array([0, np.logaddexp(0, free[1]) + 1e-3]),
            EDGE_STRIDE * edge.reshape(4, 4),
        )

    def score(self, x, tensor):
        weights, logits = self.unpack(x)[:2]
        return (tensor @ np.outer(special.softmax(logits), self.basis @ weights).ravel().astype(np.float32)).astype(
            float
        )

    def loss(self, x, penalties, stage, held):
        (laplacian, ridge, other), (weights, logits, free, bounds, edge) = penalties, self.unpack(x)
        score = held if stage == 1 else self.score(x, self.tensor)
        count, (by_level, first, second) = len(score), nodes(score, bounds)
        node, d_score, d_edge = (
            by_level[:, LEVELS].reshape(self.chosen.shape),
            np.zeros(self.labels.shape),
            np.zeros((4, 4)),
        )
        if stage == 0:
            value, marginals = special.logsumexp(node, 2).sum(), special.softmax(node, 2)
        else:
            change = np.diff(score.reshape(self.labels.shape))
            steps = change[..., None, None] * edge
            value, marginals, pairs = forward_backward(node, steps)
            value -= (steps * self.chosen_pairs).sum()
            excess = (pairs - self.chosen_pairs).reshape(-1, 16)
            d_edge, d_change = (change.ravel() @ excess).reshape(4, 4), (excess @ edge.ravel()).reshape(change.shape)
            d_score[:, 1:] += d_change
            d_score[:, :-1] -= d_change
        d_level = (marginals - self.chosen).reshape(-1, 4) @ np.eye(3)[LEVELS]
        d_low, d_high = (d_level * first).sum(1), (d_level * second).sum(1)
        share, sums = self.member.mean(0), score @ self.member / count
        pull = (SIMILARITY @ share)[self.level] * score - (SIMILARITY @ sums)[self.level]
        spread = logits - logits.mean()
        value = (value - (node * self.chosen).sum() + 2 * laplacian * score @ pull) / count
        value += ridge * self.shrink @ weights**2 + other * (spread @ spread + (edge**2).sum())
        gradient = np.zeros_like(x)
        if stage != 1:
            d_score = (d_score.ravel() - d_low - d_high + 4 * laplacian * pull) / count
            outer = (d_score.astype(np.float32) @ self.tensor).reshape(self.regions, self.bases)
            beta, d_beta = special.softmax(logits), outer @ (self.basis @ weights)
            d_bounds = np.array([d_low.sum() + d_high.sum(), d_high.sum() * special.expit(free[1])]) / count
            d_logits = beta * (d_beta - beta @ d_beta) + 2 * other * spread
            gradient[:-16] = np.concatenate(
                [beta @ outer @ self.basis + 2 * ridge * self.shrink * weights, d_logits, d_bounds]
            )
        if stage != 0:
            gradient[-16:] = EDGE_STRIDE * (d_edge / count + 2 * other * edge).ravel()
        return value, gradient

    def train(self, penalties, steps):
        x = self.start
        for stage, most in enumerate(steps):
            arguments = (penalties, stage, self.score(x, self.tensor))
            x = optimize.minimize(
                self.loss, x, arguments, "L-BFGS-B", True, options={"maxfun": most, "ftol": 1e-5, "gtol": 0}
            ).x
        return x

    def predict(self, x, tensor):
        """Viterbi paths (B, T) of other sequences."""
        score = self.score(x, (tensor - self.centre).reshape(len(tensor), -1))
        bounds, edge = self.unpack(x)[3:]
        node = nodes(score, bounds)[0][:, LEVELS].reshape(-1, self.labels.shape[1], 4)
        change, best, pointers = np.diff(score.reshape(node.shape[:2])), node[:, 0], []
        for t in range(change.shape[1]):
            options = best[:, :, None] + change[:, t, None, None] * edge
            best = options.max(1) + node[:, t + 1]
            pointers.append(options.argmax(1))
        path = [best.argmax(1)]
        for back in pointers[::-1]:
            path.append(back[np.arange(len(back)), path[-1]])
        return np.array(path[::-1]).T
