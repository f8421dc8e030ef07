"""Google's networks in JAX, against Google's runtime, and the functions on their meshes."""

import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import portrait
from reference_outputs import drawing
from scipy.ndimage import gaussian_filter1d, map_coordinates
from scipy.spatial.transform import Rotation

from jaxau import InputError
from jaxau.face import brows, detector, frontal, graph, mesh, muscles, weights
from jaxau.pretrained import weights as shipped

with np.load(Path(__file__).with_name("reference.npz")) as file:
    REFERENCE = dict(file)


@pytest.fixture(scope="module")
def meshes():
    """Of the drawing, a real face, its mirror image read mirrored, and a blank."""
    crops = np.resize([drawing(192), portrait(192), portrait(192)[:, ::-1], 0 * drawing(192)], (4, 192, 192, 3))
    return jax.device_get(mesh.read(mesh.weights(), crops, np.arange(4) == 2))


def test_the_mesh_is_the_reference_runtimes(meshes):
    np.testing.assert_allclose(meshes.points[0] * 192, REFERENCE["mesh"] * 192, atol=0.05)
    assert (meshes.presence > 0).tolist() == [True, True, True, False]


@pytest.mark.parametrize(("name", "size"), [(detector.NEAR, 128), (detector.FAR, 192)])
def test_the_detectors_are_the_reference_runtimes(name, size):
    odds, boxes = (np.asarray(a[0]) for a in detector.boxes(name, graph.load(name)[1], drawing(size)[None]))
    stored = name.removeprefix("face_detection_").removesuffix(".tflite")
    np.testing.assert_allclose(odds, REFERENCE[f"{stored}.odds"], atol=0.01, rtol=1e-3)
    wanted, found = REFERENCE[f"{stored}.box"].reshape(8, 2), boxes[odds.argmax()] * size
    np.testing.assert_allclose(
        [found[1], *(found[2:] - found[:1])], [wanted[1], *(wanted[2:4] - wanted[:1])], atol=0.01
    )


def test_sampling_is_bilinear_and_zero_outside():
    rng = np.random.default_rng(0)
    image, places = rng.random((5, 7, 1), np.float32), np.float32(rng.uniform(-2, 9, (200, 2)))
    wanted = map_coordinates(image[..., 0], places.T[::-1] - 0.5, order=1, mode="grid-constant")
    np.testing.assert_allclose(graph.sample(image, places)[:, 0], wanted, atol=1e-5)


@pytest.mark.parametrize(("axis", "angle"), [("y", 0), ("x", 1), ("z", 2)])
def test_pose_is_measured_and_taken_out(meshes, axis, angle):
    shape = frontal(meshes.points[1:2])[0]
    turned = 80 * Rotation.from_euler(axis, 20 if axis == "z" else -20, degrees=True).apply(shape[0])[None] + 300
    found, pose = frontal(turned)
    np.testing.assert_allclose(found, shape, atol=1e-4)
    np.testing.assert_allclose(pose[0], 20 * np.eye(3)[angle], atol=0.01)
    # The person's left is the picture's right: the nose goes there, or up, or the forehead goes there.
    nose, forehead = turned[0, [1, 10]] - 300 - 80 * shape[0, [1, 10]]
    assert (nose[0], -nose[1], forehead[0])[angle] > 3


def test_a_brows_drop_is_found_between_samples():
    profile = gaussian_filter1d(np.random.default_rng(0).normal(size=200), 1.5)

    def edges(shift):
        strip = (
            np.interp(np.arange(brows.SAMPLES) + 80 - shift, np.arange(200), profile) * np.hanning(brows.SAMPLES) ** 0.5
        )
        return np.float32(strip / np.linalg.norm(strip))[None, None]

    shifts = [-4.5, -0.6, 0, 1.3, 3]
    np.testing.assert_allclose([100 * brows.drop(edges(s), edges(0)).item() for s in shifts], shifts, atol=0.3)


def test_a_mirror_image_has_the_same_levels_with_the_sides_swapped(meshes):
    np.testing.assert_allclose(meshes.points[2, mesh.TWINS] * [[-1, 1, 1]] + [[1, 0, 0]], meshes.points[1], atol=1e-4)
    own = shipped.load()
    description = muscles.describe(own, meshes.points, meshes.appearance, meshes.mirrored)
    assert np.corrcoef(description[1] @ own["mirror.description"], description[2])[0, 1] > 0.9
    lopsided = description[1:2] + np.float32(np.random.default_rng(0).normal(0, 3, description[:1].shape))
    levels, swapped = (muscles.population(own, d)[0] for d in (lopsided, lopsided @ own["mirror.description"]))
    np.testing.assert_allclose(swapped[..., ::-1], levels, atol=0.1)
    assert np.abs(swapped - levels).max() > 0.2


def test_muscles_are_the_same_under_jit(meshes):
    def levels(own, points, appearance, mirrored, edges):
        faces = muscles.Faces(muscles.describe(own, points, appearance, mirrored), edges)
        return muscles.population(own, faces.description)[0], muscles.change(own, faces, faces.at(np.zeros(3, int)))

    arguments = shipped.load(), meshes.points[:3], meshes.appearance[:3], meshes.mirrored[:3], meshes.edges[:3]
    for plain, jitted in zip(levels(*arguments), jax.jit(levels)(*arguments)):
        np.testing.assert_allclose(plain, jitted, atol=5e-3)


def test_weights_from_a_folder_are_checked_and_offline_says_what_to_do(tmp_path, monkeypatch):
    contents = weights.load()
    monkeypatch.delenv("JAXAU_WEIGHTS", raising=False)
    monkeypatch.setenv("JAXAU_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setattr(
        subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 1, "", "no network")
    )
    with pytest.raises(InputError, match=r"no network.*pip download mediapipe.*JAXAU_WEIGHTS"):
        weights.load()
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("JAXAU_WEIGHTS", str(tmp_path))
    assert weights.load() == contents
    (tmp_path / name).write_bytes(content + b"x")
    with pytest.raises(InputError, match="wrong hash"):
        weights.load()
