"""Things in front of a face: glasses, which hide nothing, and sunglasses, masks, hands and hair, which do."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from faces.photos import BROWS, LOWER_LID, LOWER_LIP, UPPER_LID, UPPER_LIP
from faces.render import SIZE, ink

_TURN = np.linspace(0, 2 * np.pi, 25)
_PARTS = (BROWS, np.hstack([UPPER_LID[:, 0], LOWER_LID]), np.hstack([UPPER_LIP[3], LOWER_LIP[3]])[None])


def blotches(rng, cells, spread):
    """Smooth random gains around 1, (SIZE, SIZE)."""
    field = Image.fromarray(np.float32(rng.normal(1, spread, (cells, cells))))
    return np.asarray(field.resize((SIZE, SIZE), Image.Resampling.BICUBIC))


def glasses(rng, pen, project, dark):
    width, height, drop = rng.uniform(0.23, 0.31), rng.uniform(0.12, 0.22) + 0.04 * dark, rng.uniform(0, 0.07)
    boxy, thick = rng.uniform(0.5, 1), int(rng.choice([1, 1, 2, 3, 5]))
    frame = (*ink(rng.uniform(0.7, 1.1, 3), rng.choice([25, 60, 170])), 255)
    tint = rng.uniform(0.6, 1.2, 3) * (rng.uniform(5, 60) if dark else rng.uniform(60, 230))
    lens = (*ink(tint), int(rng.uniform(232, 255) if dark else rng.uniform(0, 55)))
    x, y = (np.sign(f(_TURN)) * np.abs(f(_TURN)) ** boxy for f in (np.cos, np.sin))

    def flat(points):
        return project(np.array(points))[:, :2].ravel().tolist()

    for side in (1, -1):
        rim = np.column_stack([side * (0.07 + width + width * x), drop + height * y, -0.1 + 0.07 * x])
        pen.polygon(flat(rim), lens)
        if rng.random() < 0.5:  # a reflection
            glint = rim.mean(0) + (rim - rim.mean(0)) * rng.uniform(0.1, 0.3) + rng.normal(0, (0.09, 0.05, 0))
            pen.polygon(flat(glint), (220, 225, 235, max(lens[3], 110)))
        pen.line(flat(rim), frame, thick)
        pen.line(flat([rim[12], (0, -0.03, -0.14)]), frame, thick)
        pen.line(flat([rim[0], (side * 0.8, 0, 0.6)]), frame, thick)


def mask(rng, pen, points):
    colour = [(235, 235, 235), (150, 195, 225), (30, 30, 32), rng.uniform(20, 240, 3)][rng.integers(4)]
    top = [123, 101, 5, 330, 352] if rng.random() < 0.4 else [116, 119, 197, 348, 345]
    rim = points[[*top, 361, 397, 379, 400, 152, 176, 150, 172, 132], :2]
    pen.polygon((rim + 0.06 * (rim - rim.mean(0))).ravel().tolist(), (*ink(colour), 255))
    for fold in ([147, 1, 376], [215, 0, 435], [138, 17, 367])[: rng.integers(4)]:
        pen.line(points[fold, :2].ravel().tolist(), (*ink(colour, rng.uniform(0.7, 0.9)), 255), 2)


def hand(rng, pen, points, unit, skin):
    """A palm and fingers, reaching toward a part of the face. Some are other things, in any colour."""
    colour = (
        skin * rng.uniform(0.8, 1.2) * rng.uniform(0.95, 1.05, 3) if rng.random() < 0.8 else rng.uniform(10, 250, 3)
    )
    aim = complex(
        *points[rng.choice([13, 13, 13, 1, 168, 9, 159, 386, 152, 50, 280]), :2] + rng.normal(0, 0.13 * unit, 2)
    )
    along = unit * np.exp(1j * rng.normal(-np.pi / 2, 1.1))
    base, spread, width = aim - along * rng.uniform(0, 0.6), rng.uniform(0, 0.12), rng.uniform(0.17, 0.23)
    strokes = [
        (base - 2.5 * along, base - 0.3 * along, 4 * width),
        (base - along * (0.7 + 0.3j), base - 0.8j * along, width),
    ]
    for k in (-1.5, -0.5, 0.5, 1.5):
        root = base + 1j * along * k * width
        strokes.append((root - 0.15 * along, root + along * np.exp(1j * k * spread) * (0.95 - 0.12 * abs(k)), width))
    groove = rng.uniform(0.45, 0.9)
    for start, end, thick in strokes:
        for share, gain in ((1, groove), (0.85, (1 + groove) / 2), (0.6, 1)):
            fill, radius = (*ink(colour, gain), 255), share * thick * unit / 2
            pen.line([start.real, start.imag, end.real, end.imag], fill, round(2 * radius))
            pen.circle((end.real, end.imag), radius, fill)


def fringe(rng, pen, project):
    colour, length, slant = (
        (70, 50, 35) * np.array(rng.uniform(0.3, 2.6)),
        rng.uniform(-0.55, -0.12),
        rng.normal(0, 0.12),
    )
    for x in rng.uniform(-0.75, 0.75, 130):
        strand = [
            (0.8 * x, -0.85, 0.15),
            (x, -0.5, 0.4 * x**2 - 0.05),
            (1.05 * x, length + slant * x + rng.normal(0, 0.04), 0.4 * x**2 - 0.05),
        ]
        pen.line(project(np.array(strand))[:, :2].ravel().tolist(), (*ink(colour, rng.uniform(0.6, 1.3)), 255), 2)


def cover(rng, image, points, project, unit, looks):
    """Draw on the picture, and give the hidden share of the brows, the eyes and the mouth."""
    worn, held = (Image.new("RGBA", image.size) for _ in range(2))
    own = np.random.default_rng(looks.seed)
    if own.random() < 0.12:
        fringe(own, ImageDraw.Draw(worn), project)
    kind = rng.choice(["", "hand", "mask", "sunglasses"], p=[0.85, 0.09, 0.025, 0.035])
    if kind == "sunglasses":
        glasses(rng, ImageDraw.Draw(held), project, True)
    elif own.random() < 0.25:
        glasses(own, ImageDraw.Draw(worn), project, False)
    if kind == "mask":
        mask(rng, ImageDraw.Draw(held), points)
    if kind == "hand":
        hand(rng, ImageDraw.Draw(held), points, unit, looks.skin)
    if kind:
        lit = np.asarray(held) * np.dstack(
            [blotches(rng, 7, 0.1) * blotches(rng, 40, 0.03)] * 3 + [np.ones(image.size)]
        )
        held = Image.fromarray(lit.clip(0, 255).astype(np.uint8))
    layer = Image.alpha_composite(worn, held)
    image.paste(layer, mask=layer.getchannel("A").filter(ImageFilter.BoxBlur(0.5)))
    solid = np.asarray(layer.getchannel("A").filter(ImageFilter.BoxBlur(3))) > 200
    column, row = points[:, :2].astype(int).clip(0, SIZE - 1).T
    return np.array([solid[row[part], column[part]].mean(1).max() for part in _PARTS])
