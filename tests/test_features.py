"""Kernels, alignment, LBP and Gabor."""

import jax
import numpy as np
import pytest
from helpers import KEY, portrait
from scipy import signal, special
from skimage import feature, transform
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from jaxau.core import arrays, kernels, subspace
from jaxau.features import LBP, Crop, Gabor, align, gabor, lbp

POINTS = np.array([[78.0, 81.0], [122.0, 84.0], [99.0, 124.0]])


@pytest.mark.parametrize(("pixels", "narrow"), [(144, True), (400, False)])
def test_intersection_kernels_match_their_definition(pixels, narrow):
    rng = np.random.default_rng(0)
    x = rng.multinomial(pixels, np.full(7, 1 / 7), (70, 4)).astype(np.uint8)
    bases, logits, alpha = x[:6], rng.normal(size=4).astype(np.float32), rng.normal(size=6).astype(np.float32)
    regions = np.minimum(x[:, :, None], bases.swapaxes(0, 1)[None]).sum(3, dtype=int)
    chi = np.einsum("nrm,r->nm", regions, special.softmax(logits))
    np.testing.assert_array_equal(kernels.region_intersections(x, bases, narrow=narrow), regions)
    np.testing.assert_array_equal(kernels.intersection(x[:, 0], bases[:, 0]), regions[:, 0])
    np.testing.assert_allclose(kernels.chi(x, bases, logits, narrow=narrow), chi, rtol=1e-5)
    np.testing.assert_allclose(
        kernels.chi_score(x, kernels.chi_table(bases, alpha, logits, int(bases.max()))), chi @ alpha, atol=1e-3
    )
    np.testing.assert_allclose(
        kernels.chi_heads(regions.reshape(70, -1), alpha[None], logits)[0], chi @ alpha, atol=1e-3
    )


def test_rbf_linear_and_pca_match_sklearn():
    x = np.random.default_rng(0).normal(size=(200, 60)) * 0.7 ** np.arange(60)
    np.testing.assert_allclose(kernels.rbf(x + 100, x[:5] + 100, 3.0), rbf_kernel(x, x[:5], gamma=1 / 3), atol=1e-4)
    np.testing.assert_allclose(kernels.linear(x, x[:5]), linear_kernel(x, x[:5]), atol=1e-5)
    expected = PCA(0.98).fit(x).components_
    for most in (10, 60):  # randomised, then exact
        axes = np.asarray(subspace.pca(KEY, x - x.mean(0), most, 0.98))
        np.testing.assert_allclose(abs(expected @ axes[:, axes.any(0)]), np.eye(len(expected)), atol=1e-2)


def test_bases_are_drawn_evenly_and_only_from_coded_frames():
    group = np.repeat([-1, 0, 1, 2], [50, 100, 40, 3])
    rows, real = arrays.sample_evenly(np.random.default_rng(0).exponential(size=len(group)), group, 3, 23)
    assert np.bincount(group[rows]).tolist() == [10, 10, 3] and real.all() and len(set(rows.tolist())) == 23


@pytest.mark.parametrize("points", [2, 3])
def test_alignment_matches_skimage(points):
    image, crop = portrait()[..., 1], Crop(96, 120, 37.5, 46.5, 90.0, points)
    kind = transform.AffineTransform if points == 3 else transform.SimilarityTransform
    mapping = kind.from_estimate(crop.targets()[:points], POINTS[:points])
    expected = transform.warp(image, mapping, output_shape=(120, 96), preserve_range=True)
    np.testing.assert_allclose(align.align(image, POINTS, crop), expected, atol=0.01)


def test_a_large_face_gives_the_same_crop():
    small, large = (align.align(portrait(200 * k)[..., 1], (POINTS + 0.5) * k - 0.5, LBP().crop) for k in (1, 4))
    assert np.abs(small - large).mean() < 2


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_lbp_matches_skimage():
    noise = np.random.default_rng(0).integers(0, 256, (60, 60), np.uint8)
    padded = np.pad(noise, 1).astype(int)
    rise = {(a, b): np.roll(padded, (-a, -b), (0, 1))[1:-1, 1:-1] - noise for a in (-1, 0, 1) for b in (-1, 0, 1)}
    tied = np.any([(rise[a, b] == 0) & (rise[a, 0] + rise[0, b] == 0) for a in (-1, 1) for b in (-1, 1)], axis=0)
    assert (np.asarray(lbp.codes(noise)) == feature.local_binary_pattern(noise, 8, 1, "nri_uniform"))[~tied].all()
    crop = align.align(portrait()[..., 1], POINTS, LBP().crop)
    codes = np.asarray(lbp.codes(crop))
    assert (codes == feature.local_binary_pattern(crop, 8, 1, "nri_uniform")).mean() >= 0.999
    counts = LBP.paper().compute(crop[None])[0]
    assert counts.shape == (50, 59)
    np.testing.assert_array_equal(counts[12], np.bincount(codes[12:24, 24:36].ravel(), minlength=59))
    assert lbp.histograms(np.zeros((1, 40, 40)), 20).max() == 400


def test_gabor_matches_direct_convolution():
    image = align.align(portrait()[..., 1], POINTS, Gabor().crop)[40:72, 24:64].astype(float)
    found = np.asarray(gabor.magnitudes(image[None])[0])
    for scale, orientation in np.ndindex(5, 8):
        filtered = signal.convolve2d(image, gabor.kernel(scale, orientation), "same", "symm")
        np.testing.assert_allclose(found[scale, orientation], abs(filtered).reshape(4, 8, 5, 8).mean((1, 3)), atol=1e-3)
    np.testing.assert_allclose(Gabor.paper().compute(image[None])[0], found.ravel() ** 0.25, rtol=1e-5)
    assert jax.eval_shape(gabor.magnitudes, np.zeros((1, 120, 96))).size == 7200
