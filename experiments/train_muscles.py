"""Rebuild the networks that turn a mesh into AU levels, from simulated faces. About half an hour on two cores.

python experiments/train_muscles.py DATA

The faces are photographs of the Face Research Lab London Set (DeBruine and Jones, CC BY 4.0), moved by the shapes
of the ICT FaceKit rig (USC Institute for Creative Technologies, MIT). Some expressions come from Live Link Face takes.
Speech that is no expression comes from the GRID corpus (Cooke et al., CC BY 4.0).
"""

from pathlib import Path

import datasets
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from descent import descend
from faces import filming, footage
from scipy.linalg import block_diag
from sklearn.decomposition import PCA
from sklearn.linear_model import ridge_regression

from jaxau.core import mlp
from jaxau.face import frontal, mesh, muscles
from jaxau.face.muscles import AUS, PART_OF, PARTS, Faces
from jaxau.pretrained import weights as shipped

CLEAR, HIDDEN = 0.2, 0.35  # covered shares of a part: levels are learned below the first, and hiding above the second
SHAPES, APPEARANCES = 96, 56  # numbers in a description
BATCH, WIDTH = 256, 192
NOISE, PASSING, MIXING = 0.35, 0.1, 0.7  # added to a person, to a shot, and of the difference between two other people
ACTIVE = 1.5  # the further weight of a level that is not zero, since most are
HELD_OUT = 6  # every sixth person is kept out of training, and sets the thresholds


def whitening(values, count):
    """The mean, and a basis of the main directions, each scaled to about unit spread."""
    pca = PCA(count, random_state=0).fit(values)
    return pca.mean_[None], pca.components_.T / np.sqrt(pca.explained_variance_ + pca.explained_variance_[-1])


def bases(film):
    """Shape keeps its main directions. Appearance keeps those that best foretell levels, their changes and covers."""
    found = (film.presence > 0) & np.isfinite(film.levels).all((2, 3))
    clear = found & (film.hidden.max(2) < CLEAR)
    shape = whitening(frontal(film.points[clear])[0].reshape(clear.sum(), -1), SHAPES)
    x = film.appearance[found].astype(np.float32)
    mean, spread = x.mean(0), x.std(0) + 0.1 * x.std(0).mean()
    levels = (film.levels * (film.hidden < CLEAR)[..., PART_OF, None]).reshape(*found.shape, -1)
    y, pairs = np.dstack([levels, 5 * film.hidden])[found], clear[:, 1:] & clear[:, :1]
    change = (film.appearance[:, 1:] - film.appearance[:, :1])[pairs].astype(np.float32)
    problems = ((x - mean) / spread, y - y.mean(0)), (change / spread, (levels[:, 1:] - levels[:, :1])[pairs])
    directions = np.vstack([ridge_regression(a, b, len(a) * a.var(), solver="cholesky") for a, b in problems]).T
    foretold = problems[0][0] @ directions
    main = whitening(foretold, APPEARANCES)[1]
    # A mirror image foretells the same with the sides swapped.
    swapped = np.arange(2 * len(AUS)) ^ 1
    swapped = np.r_[swapped, len(swapped) + np.arange(len(PARTS)), len(swapped) + len(PARTS) + swapped]
    mirror, basis = (
        np.linalg.lstsq(foretold @ main, foretold[:, swapped] @ main)[0],
        directions @ main / spread[:, None],
    )
    arrays = {"shape.mean": shape[0], "shape.basis": shape[1], "appearance.mean": mean[None], "appearance.basis": basis}
    flipped = (shape[1].reshape(mesh.POINTS, 3, -1)[mesh.TWINS] * np.array([[[-1], [1], [1]]])).reshape(-1, SHAPES)
    arrays["mirror.appearance"] = mirror
    arrays["mirror.description"] = block_diag(np.linalg.lstsq(shape[1], flipped)[0], mirror, np.diag([-1, 1]))
    return {name: np.float32(values) for name, values in arrays.items()}


def described(weights, film):
    """`Faces` whose fields are (groups, shots, ...)."""
    return Faces(
        np.array(
            [
                muscles.describe(weights, *group, np.zeros(filming.SHOTS, bool))
                for group in zip(film.points, film.appearance)
            ]
        ),
        film.edges,
    )


def error(found, wanted, known):
    """Huber's loss on both sides, and on their difference. NaN is not known."""
    weight, wanted = known & jnp.isfinite(wanted), jnp.nan_to_num(wanted)
    weight, miss = weight * (1 + ACTIVE * jnp.minimum(2 * jnp.abs(wanted), 1)), found - wanted
    return (weight * (optax.huber_loss(miss) + optax.huber_loss(miss[..., :1] - miss[..., 1:]) / 2)).mean()


def train(film, steps, weights=None):
    weights = weights or bases(film)
    faces, levels, hidden, found = jax.device_put(
        (described(weights, film), film.levels, film.hidden, film.presence > 0)
    )
    strangers = faces.description[(film.hidden[:, 0].max(1) < CLEAR) & (film.presence[:, 0] > 0), 0]
    width, is_appearance = faces.description.shape[2], np.repeat([[False, True, False]], [SHAPES, APPEARANCES, 2], 1)

    def loss(networks, key):
        keys = iter(jax.random.split(key, 10))
        sizes = (len(levels), filming.SHOTS, filming.SHOTS)
        group, shot, other = (jax.random.randint(next(keys), (BATCH,), 0, size) for size in sizes)
        rested = jax.random.bernoulli(next(keys), 0.75, (BATCH,))
        other = jnp.where(rested, other % filming.RESTING, other)
        # Drawn skin is not real skin, and fifty people are few: appearance is sometimes left out, and people are mixed.
        kept = ~(jax.random.bernoulli(next(keys), 0.25, (BATCH, 1)) & is_appearance)
        own = MIXING * jnp.subtract(*jax.random.choice(next(keys), strangers, (2, BATCH)))
        own += NOISE * jax.random.normal(next(keys), (BATCH, width))
        passing = jax.random.uniform(next(keys), (1, BATCH, 1)) * jax.random.normal(next(keys), (2, BATCH, width))
        now, before = (
            Faces((faces.description[group, i] + own + PASSING * noise) * kept, faces.edges[group, i])
            for i, noise in zip((shot, other), passing)
        )
        known = [(hidden[group, i] < CLEAR)[:, PART_OF, None] & found[group, i, None, None] for i in (shot, other)]
        alone, odds = muscles.population(networks, now.description, both_ways=False)
        covered = hidden[group, shot]
        hiding = optax.sigmoid_binary_cross_entropy(odds, covered > HIDDEN) * ((covered < CLEAR) | (covered > HIDDEN))
        change = muscles.change(networks, now, before, rested[:, None], both_ways=False)
        return (
            error(alone, levels[group, shot], known[0])
            + error(change, levels[group, shot] - levels[group, other], known[0] & known[1])
            + 0.3 * hiding.mean()
        )

    networks = mlp.initial(jax.random.key(0), "population", (width, WIDTH, WIDTH, 2 * len(AUS) + len(PARTS)))
    networks |= mlp.initial(jax.random.key(1), "change", (2 * width + 5, WIDTH, WIDTH, 2 * len(AUS)))
    return weights | descend(loss, networks, steps, rate=4e-3, decay=0.15)


def thresholds(weights, film):
    """The levels that count as grade A, from people unseen in training, and a table of how well each AU is read.

    Against the person's rest it is the level that 3% of other expressions reach, at least a fifth of full travel.
    Neutral faces span up to the level that 1% of them reach, at least a quarter. In a photograph that is grade A,
    but no more than half of full travel.
    """
    shots, true = filming.SHOTS, film.levels.mean(3)
    faces = Faces(*(field.reshape(-1, *field.shape[2:]) for field in described(weights, film)))
    alone = muscles.population(weights, faces.description)[0].mean(2).reshape(true.shape)
    change = (
        muscles.change(weights, faces, faces.at(np.arange(len(faces.edges)) // shots * shots))
        .mean(2)
        .reshape(true.shape)
    )
    known = (film.hidden < CLEAR)[..., PART_OF] & (film.presence > 0)[..., None] & np.isfinite(true)
    paired = known & known[:, :1] & (np.arange(shots) > 0)[None, :, None]
    span = np.nanquantile(np.where(known, alone, np.nan)[:, : filming.RESTING], 0.99, (0, 1)).clip(1.25)
    least = {
        "change.least": np.nanquantile(np.where(paired & (true == 0), change, np.nan), 0.97, (0, 1)).clip(1),
        "population.span": span,
        "population.least": span.clip(max=2.5),
    }
    correlations = {
        name: [np.corrcoef(found[..., i][rows[..., i]], true[..., i][rows[..., i]])[0, 1] for i in range(len(AUS))]
        for name, found, rows in (("r against rest", change, paired), ("r alone", alone, known))
    }
    return least, pd.DataFrame(correlations | least, AUS).round(2)


def rebuild(film, steps):
    """The weights, with their thresholds, and the table of `thresholds`."""
    unseen = film.source % HELD_OUT == 0
    weights = train(footage.Footage(*(field[~unseen] for field in film)), steps)
    least, table = thresholds(weights, footage.Footage(*(field[unseen] for field in film)))
    return weights | least, table


def main():
    arguments = datasets.parser(__doc__)
    arguments.add_argument("--out", type=Path, default=shipped.FOLDER, help="the folder for the weights")
    options = arguments.parse_args()
    studio = filming.studio(options.data)
    parts = [footage.simulated(studio, 1000, seed) for seed in range(11, 17)]
    parts += [footage.unmoved(studio, 4, 0), footage.spoken(options.data / "grid_clips", 50, 0)]
    weights, table = rebuild(footage.Footage(*map(np.concatenate, zip(*parts))), steps=12000)
    shipped.save(options.out, weights)
    print(table.to_string())


if __name__ == "__main__":
    main()
