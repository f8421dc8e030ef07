"""One simulated person, filmed several times with other expressions, poses and light."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation

from faces import actions, covers, photos, render, rig, skin
from faces.render import SIZE
from jaxau.face import mesh
from jaxau.face.squares import Square, around

SHOTS, RESTING = 8, 2
"""Pictures of each person. The first `RESTING` have no expression."""


class Studio(NamedTuple):
    """What all simulated people are made from."""

    people: list
    triangles: np.ndarray
    mean: np.ndarray
    rig: dict
    identities: np.ndarray
    takes: dict


class Looks(NamedTuple):
    """A person's colours and small measures."""

    seed: int
    skin: np.ndarray
    iris: np.ndarray
    white: np.ndarray
    teeth: np.ndarray
    iris_size: float
    lashes: float
    bite: float
    throat: float


def studio(data):
    people = photos.london(data / "london_photos")
    mean = np.mean([person.shapes[0] for person in people], 0)
    shapes = rig.load(data / "ict_face_rig" / "rig.npz", mean)
    return Studio(people, photos.triangles(people), mean, *shapes, actions.recorded(data / "live_link_face"))


def _looks(rng, person):
    def colour(points):
        return np.median([person.photos[0][int(y), int(x)] for x, y in person.points[0][points]], 0)

    tone = colour([50, 280, 101, 330, 151, 5])
    white = (0.45 * tone.mean() + 105) * np.array([1, 0.95, 0.92]) * rng.uniform(0.8, 1.15)
    iris = colour([469, 471, 472, 474, 476, 477]) * rng.uniform(0.5, 1.1)
    teeth = white * (1.1, 1.1, rng.uniform(0.85, 1.1))
    return Looks(
        rng.integers(2**32), tone, iris, white, teeth, *rng.uniform((0.058, 0.008, 0, 0.4), (0.072, 0.028, 0.06, 1.2))
    )


def _new_shape(rng, studio, person):
    """The person's neutral mesh, changed toward someone else's and along the rig's identities."""
    other = studio.people[rng.integers(len(studio.people))].shapes[0]
    shape = person.shapes[0] + rng.uniform(-0.15, 0.6) * (other - person.shapes[0])
    shape += np.tensordot(rng.normal(0, 0.55, len(studio.identities)), studio.identities, 1)
    for name, spread in {
        "browOuterUp": 0.16,
        "browInnerUp": 0.2,
        "browDown": 0.2,
        "eyeWide": 0.2,
        "eyeSquint": 0.12,
        "mouthFrown": 0.16,
    }.items():
        for side, size in zip("LR", rng.normal(0, spread) + rng.normal(0, spread / 3, 2)):
            shape += size * studio.rig[f"{name}_{side}"]
    shape += rng.normal(0, 0.15) * studio.rig["mouthPucker"]
    thickness = rng.uniform(-0.3, 0.15)
    for lip in (photos.UPPER_LIP[:, 1:-1], photos.LOWER_LIP[:, 1:-1]):
        shape[lip, 1] += thickness * (shape[lip, 1] - shape[lip[0], 1])
    return shape


def _normals(points, triangles):
    sides = points[triangles[:, 1:]] - points[triangles[:, :1]]
    total = np.zeros_like(points)
    np.add.at(total, triangles, np.cross(sides[:, 0], sides[:, 1])[:, None])
    return -total / (np.linalg.norm(total, axis=1, keepdims=True) + 1e-9)


def camera(rng, image, seed, restless):
    """The picture as some camera would give it. One `seed` is one camera, which varies a little from shot to shot."""
    own = np.random.default_rng(seed)
    pixels = np.asarray(image, np.float32) * np.float32(
        own.uniform(0.88, 1.12, 3) * own.uniform(0.55, 1.15) * rng.uniform(0.7, 1.2) ** restless
    )
    shadows = np.random.default_rng(seed) if rng.random() > 0.5 * restless else rng
    pixels *= covers.blotches(shadows, own.integers(2, 6), own.uniform(0, 0.2))[..., None].clip(0.3)
    pixels = pixels.mean(2, keepdims=True).repeat(3, 2) if own.random() < 0.12 else pixels
    curve = 255 * (np.arange(256) / 255) ** np.exp(own.normal(0, 0.25)) * own.uniform(0.8, 1) + own.uniform(0, 25)
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).point(curve.astype(int).clip(0, 255).tolist() * 3)
    size = int(own.choice([64, 90, 110, 128, 160, 192, 192, 192, 192, 192]))
    image = image.resize((size, size), Image.Resampling.BILINEAR)
    if rng.random() < 0.25 * restless:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.4)))
    noisy = np.asarray(image) + own.uniform(0, 2) ** 2 * rng.standard_normal((size, size, 1), np.float32)
    file = io.BytesIO()
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=int(own.uniform(55, 95)))
    return np.asarray(Image.open(file).resize((mesh.SIZE,) * 2, Image.Resampling.BILINEAR))


def loosely(rng, square):
    """A square that fits the face about as well as a tracker's."""
    side = square.side * np.exp(rng.normal(0, 0.02) + 1j * rng.normal(0, 0.02))
    return Square(square.centre + side * complex(*rng.normal(0, 0.015, 2)), side)


def _projection(rng, shape, turn, distance):
    """From the head's axes to the pixels of a crop, and its scale."""

    def view(points):
        turned = turn.apply(points - (0, 0.3, 0.3))
        return turned * distance / (distance + turned[:, 2:])

    centre, side = loosely(rng, around(view(shape)))

    def project(points):
        seen = view(points)
        flat = ((seen[:, 0] + 1j * seen[:, 1] - centre) / side + 0.5 + 0.5j) * SIZE
        return np.column_stack([flat.real, flat.imag, seen[:, 2]])

    return project, SIZE / abs(side)


def film(rng, studio, person):
    """Crops of one new person, each with its AU levels and the hidden share of each part."""
    rest, looks, variant = _new_shape(rng, studio, person), _looks(rng, person), 2 * rng.integers(20)
    lasting, creasing = skin.lasting(rng, variant), max(rng.uniform(-0.35, 1.3), 0)
    restless = rng.choice([0.08, 0.2, 0.5, 1])  # how much pose, light and focus change from shot to shot
    usual, lamp, distance = rng.normal(0, (8, 9)), rng.normal((0, -0.1, 0), (0.3, 0.22, 0)), rng.uniform(4, 20)
    backdrop = np.dstack([covers.blotches(rng, 5, 0.4)] * 3) * rng.uniform(20, 200) * rng.uniform(0.75, 1.25, 3)
    halo = np.repeat([0, rng.choice([0, 0.5, 1]), 1], [len(rest), len(photos.OVAL), len(photos.OVAL)])
    drawn_eyes, mean = rng.random() < 0.5, photos.ringed(studio.mean)
    for shot in range(SHOTS):
        acts = actions.draw(rng, studio.takes, shot < RESTING)
        acts["gaze"] *= drawn_eyes  # photographed eyes cannot turn
        smile = person.shapes[1] - person.shapes[0] if rng.random() < 0.75 else None
        shape, shown, levels = actions.pose(rng, acts, studio.rig, rest, smile)
        turn = Rotation.from_euler("xy", usual + rng.normal(0, (9, 16)) * restless, degrees=True)
        project, unit = _projection(rng, shape, turn, distance)
        whole = photos.ringed(shape)
        points, normals = project(whole), _normals(whole, studio.triangles)
        light = 1 + turn.apply(normals) @ (lamp + rng.normal(0, (0.2, 0.12, 0)) * restless)
        light += (normals - _normals(photos.ringed(rest), studio.triangles)) @ (0, -0.2, -0.2)
        strengths = {au: share * creasing * (1 - shown.max() * (au == "AU12")) for au, share in acts.items()}
        darkness = np.minimum(lasting + skin.creases(variant, strengths), 0.9)
        shown = np.pad(shown, (0, len(whole) - len(shown)))
        image = render.surface(
            points, studio.triangles, person, mean, shown, light.clip(0.25), halo, darkness, np.float32(backdrop)
        )
        if drawn_eyes or acts["AU43"].max() > 0.7 or acts["AU5"].max() > 0.6:
            render.eyes(image, points, unit, looks, acts["AU43"])
        gap, own_gap = (s[14, 1] - s[13, 1] for s in (shape, person.shapes[1]))
        real_teeth = shown[13] > 0.6 and own_gap > 0.04 and gap < 1.5 * own_gap
        if gap > 0.008 and not real_teeth:
            render.mouth(image, points, project, rest, 0.25 * acts["AU26"][0], looks)
        hidden = covers.cover(rng, image, points, project, unit, looks)
        yield camera(rng, image, looks.seed + (rng.random() < 0.1 * restless), restless), levels, hidden
