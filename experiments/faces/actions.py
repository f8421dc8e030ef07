"""Random expressions: which muscles act, the mesh that results, and its AU levels."""

import collections

import numpy as np
import pandas as pd

from faces.photos import IRISES, LOWER_LID, LOWER_LIP, UPPER_LID, UPPER_LIP
from jaxau.face.muscles import AUS, ONE_PIECE

# Each AU's shape in the rig, the weight of that shape at intensity 5, and how often it acts alone.
SHAPES = {
    "AU1": ("browInnerUp", 1.4, 0.10),
    "AU2": ("browOuterUp", 1.1, 0.07),
    "AU4": ("browDown", 1.2, 0.20),
    "AU5": ("eyeWide", 1.3, 0.10),
    "AU6": ("cheekRaiser", 1.2, 0.05),
    "AU7": ("eyeSquint", 1.4, 0.10),
    "AU9": ("noseSneer", 0.9, 0.07),
    "AU10": ("mouthUpperUp", 1.1, 0.07),
    "AU12": ("mouthSmile", 1.2, 0.0),
    "AU14": ("mouthDimple", 1.1, 0.06),
    "AU15": ("mouthFrown", 1.4, 0.10),
    "AU17": ("mouthShrugLower", 1.0, 0.07),
    "AU18": ("mouthPucker", 1.7, 0.09),
    "AU24": ("mouthPress", 1.0, 0.07),
    "AU26": ("jawOpen", 0.65, 0.25),
    "AU43": ("eyeBlink", 1.0, 0.13),
}
_TOGETHER = (
    (0.13, "AU1", "AU2"),
    (0.04, "AU1", "AU2", "AU5", "AU26"),
    (0.05, "AU4", "AU7"),
    (0.05, "AU15", "AU17"),
    (0.02, "AU4", "AU9", "AU10"),
    (0.13, "AU12"),
    (0.15, "AU12", "AU6"),
)
_OPPOSED = (("AU12", "AU18"), ("AU12", "AU15"), ("AU2", "AU4"), ("AU5", "AU7"), ("AU5", "AU43"), ("AU5", "AU6"))
_OPPOSED += (("AU18", "AU14"), ("AU18", "AU24"), ("AU26", "AU24"), ("AU26", "AU17"), ("AU10", "AU24"), ("AU2", "AU9"))
# Shapes of speech and fidgeting, which are no AU here: how often, and how far.
_OTHERS = {
    "mouthLowerDown": (0.25, 1.3),
    "mouthStretch": (0.15, 0.7),
    "mouthFunnel": (0.08, 0.7),
    "cheekPuff": (0.02, 0.6),
}
_OTHERS |= {"mouthLeft": (0.03, 0.4), "mouthRight": (0.03, 0.4), "jawLeft": (0.03, 0.6), "jawRight": (0.03, 0.6)}
_OTHERS |= {"mouthRollLower": (0.04, 0.5), "jawForward": (0.03, 0.6), "mouthShrugUpper": (0.08, 0.4)}
_BROW_ENDS = {"browDown": 0.12, "browInnerUp": 0.12, "browOuterUp": 0.52}  # how far from the midline each acts most


def recorded(folder):
    """The AU shares (left, right) in each frame of the Live Link Face takes, which show what really acts together."""
    table = pd.concat([pd.read_csv(path) for path in sorted(folder.glob("*.csv.gz"))]).rename(columns=str.lower)
    names = {au: shape.replace("cheekRaiser", "cheekSquint").lower() for au, (shape, *_) in SHAPES.items()}
    shares = {
        au: np.column_stack([table.get(name + side, table.get(name)) for side in ("left", "right")]) / SHAPES[au][1]
        for au, name in names.items()
    }
    return {au: np.clip(share - np.quantile(share, 0.4), 0, 1) for au, share in shares.items()}


def draw(rng, takes, resting):
    """The share of full strength, left and right, of each AU and other shape, and the gaze."""
    acts = collections.defaultdict(lambda: np.zeros(2))
    acts["gaze"] = np.clip(rng.normal(0, (0.4, 0.3)), -1, 1) * (rng.random() < 0.7)
    if resting:
        return acts
    if rng.random() < 0.1:
        row = rng.integers(len(takes["AU1"]))
        acts |= {au: share[row] for au, share in takes.items()}
        return acts
    for chance, *aus in (*((chance, au) for au, (*_, chance) in SHAPES.items()), *_TOGETHER):
        if rng.random() < chance:
            strength, sides = rng.uniform(0.1, 1) ** 1.4, rng.uniform(0.88, 1.12, 2)
            if rng.random() < 0.18:
                sides[rng.integers(2)] *= rng.uniform(0, 0.7) ** 2
            for au in aus:
                own = strength * rng.uniform(0.7, 1.15) ** (len(aus) > 1)
                own = {"AU26": own**1.2, "AU43": min(own * 1.8, 1)}.get(au, own)
                acts[au] = np.minimum(own * (np.ones(2) if au in ONE_PIECE else sides), 1.0)
    acts["AU6"] = np.maximum(
        acts["AU6"], rng.uniform(0.8, 1.6) * (acts["AU12"] - 0.45)
    )  # a broad smile lifts the cheeks
    for pair in _OPPOSED:
        if all(acts[au].any() for au in pair) and rng.random() < 0.9:
            acts[pair[rng.integers(2)]] = np.zeros(2)
    acts |= {name: np.full(2, rng.uniform(0, most)) for name, (often, most) in _OTHERS.items() if rng.random() < often}
    return acts


def smile_strength(offsets):
    """A real smile as a share of intensity 5, by how far the lip corners go out and up. The faintest is still one."""
    return 0.2 + ((offsets[291, 0] - offsets[61, 0]) / 2 - offsets[[61, 291], 1].mean()) / 0.27


def _close_lips(shape, seal, thin):
    """Bring parted lips together by the share `seal`, part crossed ones, and roll both in by the share `thin`."""
    gap = shape[LOWER_LIP[0], 1] - shape[UPPER_LIP[0], 1]
    gap = np.where(gap > 0, seal * gap, gap)[1:-1]
    for lip, share in ((UPPER_LIP[:, 1:-1], 0.3), (LOWER_LIP[:, 1:-1], -0.7)):
        shape[lip, 1] += share * gap
        shape[lip, 1] += thin * (shape[lip[0], 1] - shape[lip, 1])


def _close_lids(shape, closure):
    for upper, lower, share in zip(UPPER_LID, LOWER_LID, closure):
        gap = shape[lower, 1] - shape[upper[0], 1]
        gap = np.where(gap > 0, share * gap, gap)
        shape[upper, 1] += gap * np.array([[0.9], [0.35], [0.1]])
        shape[lower, 1] -= 0.1 * gap


def pose(rng, acts, rig, rest, smile):
    """The mesh, how much of the smiling photograph shows at each point, and the AU levels (AUS, 2).

    Args:
        rng: Random numbers. No two people move quite alike.
        acts: From `draw`.
        rig: Offsets by name.
        rest: The person's neutral mesh.
        smile: Their own smile's offsets, or None to leave smiling to the rig.
    """
    left = np.clip(0.5 + rest[:, :1] / 0.5, 0, 1)
    weights = {
        SHAPES[name][0] if name in SHAPES else name: share * SHAPES.get(name, (0, 1))[1] for name, share in acts.items()
    }
    across, down = weights.pop("gaze")
    weights |= {
        "eyeBlink": np.zeros(2),
        "mouthPress": 0.5 * acts["AU24"],
        "eyeLookDown": np.full(2, 0.6 * max(down, 0)),
    }
    weights |= {"eyeLookUp": np.full(2, 0.7 * max(-down, 0)), "browDown": 1.2 * acts["AU4"] + 0.1 * acts["AU9"]}
    shape, shown = rest.copy(), np.zeros(len(rest))
    if smile is not None:
        own = np.minimum(acts["AU12"] / smile_strength(smile), 1.1)
        weights["mouthSmile"] = 1.2 * (acts["AU12"] - own * smile_strength(smile))
        lower_face = np.clip((rest[:, 1:2] - 0.08) / 0.2, 0, 1)
        sided = own[0] * left + own[1] * (1 - left)
        shape += smile * sided * lower_face
        shown = np.minimum(sided * lower_face + acts["AU6"].mean() * (1 - lower_face), 1)[:, 0]
    for name, (on_left, on_right) in weights.items():
        if on_left or on_right:
            offsets = rig[name] * on_left if name in rig else rig[f"{name}_L"] * on_left + rig[f"{name}_R"] * on_right
            # The rig's frown draws the brows together but hardly down, and most real ones do both.
            low, high = ((0.1, 1.7), (1.2, 2.3)) if name == "browDown" else ((0.5, 0.85), (1.3, 1.15))
            if name in _BROW_ENDS:  # in some people one end of the brow moves alone, in others all of it
                offsets = offsets * (
                    1 - rng.uniform(0, 0.95) * np.clip(np.abs(np.abs(rest[:, :1]) - _BROW_ENDS[name]) / 0.3 - 0.2, 0, 1)
                )
            shape += offsets * (*rng.uniform(low, high), 1)
    if acts["AU12"].min() > 0.3 and rng.random() < 0.5:  # a broad smile bares the teeth
        bare = rng.uniform(0.3, 1) * acts["AU12"].min()
        shape += bare * sum(rig[f"mouthLowerDown_{s}"] * 1.2 + rig[f"mouthUpperUp_{s}"] * 0.3 for s in "LR")
    sealed = acts["AU24"].any() or (acts["AU26"][0] < 0.3 and rng.random() < (0.8 if acts["AU17"].any() else 0.3))
    _close_lips(shape, float(sealed), 0.7 * acts["AU24"][0] + 0.2 * acts["AU14"].mean())
    _close_lids(shape, acts["AU43"])
    shape[list(IRISES), :2] += (0.06 * across, 0.045 * down)
    gap = max(np.mean(shape[LOWER_LIP[0, 4:7], 1] - shape[UPPER_LIP[0, 4:7], 1]), 0)
    parted = np.interp(gap, [0.003, 0.022, 0.12, 0.35], [0, 0.2, 0.6, 1])
    return shape, shown, 5 * np.array([np.full(2, parted) if au == "AU25" else acts[au] for au in AUS])
