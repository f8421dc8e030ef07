"""A textured mesh as a picture, with eyeballs and the inside of the mouth drawn in."""

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from faces import skin
from faces.photos import EYE_CORNERS, IRISES, LOWER_LID, LOWER_LIP, UPPER_LID, UPPER_LIP
from jaxau.face.graph import sample

SIZE = 192


@jax.jit
def _shade(owner, corners, values, photos, darkness, backdrop):
    """Each pixel's colour from its triangle's `values`: two photo places, a skin place, blend, light and halo."""
    to_shares = jnp.stack([jnp.cross(corners[:, i - 2], corners[:, i - 1]) for i in range(3)], 1)
    to_shares /= (to_shares[:, 0] * corners[:, 0]).sum(1)[:, None, None] + 1e-9
    own, values = to_shares.reshape(-1, 9)[owner.ravel()], values.transpose(1, 0, 2)[:, owner.ravel()]
    y, x = np.mgrid[:SIZE, :SIZE].reshape(2, -1, 1).astype(np.float32) + 0.5
    shares = [jnp.clip(own[:, i, None] * x + own[:, i + 1, None] * y + own[:, i + 2, None], 1e-6, 1) for i in (0, 3, 6)]
    at = jax.lax.optimization_barrier(sum(map(jnp.multiply, values, shares)) / sum(shares))
    inside = jnp.clip(at[:, :4], 1, photos.shape[1] - 1)
    colour = sample(photos[0], inside[:, :2]) * (1 - at[:, 6:7]) + sample(photos[1], inside[:, 2:]) * at[:, 6:7]
    colour *= (1 - sample(darkness[..., None], at[:, 4:6])) * at[:, 7:8]
    colour += (backdrop.reshape(-1, 3) - colour) * at[:, 8:]
    return jnp.clip(colour, 0, 255).astype(jnp.uint8).reshape(SIZE, SIZE, 3)


def surface(points, triangles, person, mean, shown, light, halo, darkness, backdrop):
    """The skin. `points` are (V, 3) in pixels; the nearest triangles are painted last."""
    owner = Image.new("I", (SIZE, SIZE))
    pen, outlines = ImageDraw.Draw(owner), points[triangles, :2].reshape(-1, 6).tolist()
    for i in np.argsort(-points[triangles, 2].mean(1)).tolist():
        pen.polygon(outlines[i], i)
    on_skin = (mean[:, :2] - (-skin.SPAN / 2, skin.TOP)) * skin.SIZE / skin.SPAN
    values = np.column_stack([*person.points, on_skin, shown, light, halo])[triangles]
    corners = np.column_stack([points[:, :2], np.ones(len(points))])[triangles]
    arrays = (np.float32(a) for a in (corners, values))
    return Image.fromarray(
        np.asarray(_shade(np.asarray(owner), *arrays, person.photos, np.float32(darkness), backdrop))
    )


def ink(colour, gain=1.0):
    return tuple(np.clip(np.multiply(colour, gain), 0, 255).astype(int).tolist())


def _through(image, opening, paint, edge):
    """Paint what lies behind an opening, at thrice the size so that its edges are smooth."""
    low, high = np.floor(opening.min(0)).astype(int) - 2, np.ceil(opening.max(0)).astype(int) + 2
    size = tuple((3 * (high - low)).tolist())
    layer, mask = Image.new("RGB", size), Image.new("L", size)

    def place(points):
        return ((np.asarray(points) - low) * 3).ravel().tolist()

    paint(ImageDraw.Draw(layer), place)
    ImageDraw.Draw(mask).polygon(place(opening), 255)
    for pen, fill in ((ImageDraw.Draw(layer), edge[0]), (ImageDraw.Draw(mask), 255)):
        pen.line(place(opening[: len(opening) // 2 + 1]), fill, edge[1])
    image.paste(layer.reduce(3), tuple(low.tolist()), mask.reduce(3))


def _lids(image, points, closure):
    """A closing lid unfolds skin that the photograph lacks, in the colour of that below the eye."""
    for upper, corners, below, share in zip(UPPER_LID, EYE_CORNERS, ([450, 449, 348], [230, 229, 119]), closure):
        colour = np.mean([image.getpixel(tuple(place)) for place in points[below, :2].clip(0, SIZE - 1).tolist()], 0)
        mask = Image.new("L", image.size)
        outline = points[[corners[0], *upper[0], corners[1], *upper[1, ::-1]], :2]
        ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), int(255 * min(1.3 * share, 0.9)))
        image.paste(ink(colour, 0.93), mask=mask.filter(ImageFilter.GaussianBlur(0.8)))


def eyes(image, points, unit, looks, closure):
    """Eyeballs behind the lids, and the upper lashes."""
    _lids(image, points, closure)
    for upper, lower, corners, centre in zip(UPPER_LID, LOWER_LID, EYE_CORNERS, points[list(IRISES), :2]):

        def paint(pen, place, centre=centre):
            pen.rectangle((0, 0, 999, 999), ink(looks.white, 0.6))
            for radius, colour, shift in (
                (0.14, ink(looks.white, 0.8), 0),
                (0.1, ink(looks.white), 0),
                (looks.iris_size, ink(looks.iris, 0.6), 0),
                (0.8 * looks.iris_size, ink(looks.iris), 0),
                (0.023, (12, 10, 10), 0),
                (0.008, (230, 230, 230), -0.015),
            ):
                pen.ellipse(place([centre + (shift - radius) * unit, centre + (shift + radius) * unit]), colour)

        opening = points[[corners[0], *upper[0], corners[1], *lower[::-1]], :2]
        _through(image, opening, paint, (ink(looks.skin, 0.22), max(round(3 * unit * looks.lashes), 1)))


def mouth(image, points, project, rest, jaw, looks):
    """Teeth and tongue behind the lips. The upper teeth keep to the skull, and the lower drop by `jaw`."""
    x, bite, z = rest[13] + (0, looks.bite, 0.04)

    def paint(pen, place):
        pen.rectangle((0, 0, 999, 999), ink((45, 18, 20), looks.throat))
        turn = np.linspace(0, 2 * np.pi, 12)
        tongue = np.column_stack([x + 0.19 * np.cos(turn), bite + jaw + 0.09 * np.sin(turn), np.full(12, z + 0.1)])
        pen.polygon(place(project(tongue)[:, :2]), ink((140, 65, 70), looks.throat))
        for top, bottom, gain, widths in ((jaw - 0.01, jaw + 0.08, 0.75, 0.8), (-0.1, 0, 1, 1)):
            edges = widths * np.array([-0.29, -0.23, -0.16, -0.085, 0, 0.085, 0.16, 0.23, 0.29])
            for a, b in zip(edges, edges[1:]):
                tooth = [
                    (x + u, bite + v - 0.35 * u**2, z + 3 * u**2)
                    for u, v in ((a, top), (b, top), (b, bottom), (a, bottom))
                ]
                shade = gain * (1 - 7 * ((a + b) / 2) ** 2)
                pen.polygon(
                    place(project(np.array(tooth))[:, :2]), ink(looks.teeth, shade), ink(looks.teeth, 0.7 * shade)
                )

    _through(image, points[[*UPPER_LIP[0], *LOWER_LIP[0, -2:0:-1]], :2], paint, (ink(looks.skin, (0.45, 0.3, 0.3)), 2))
