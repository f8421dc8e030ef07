"""LBP and Gabor features."""

import os

import numpy as np
from scipy import fft
from skimage.feature import local_binary_pattern

from bench.timing import faster, timed
from jaxau import synthetic
from jaxau.features import LBP, Gabor, align
from jaxau.features import gabor as gabor_bank


def crops(recipe, count):
    rng = np.random.default_rng(0)
    frames = synthetic.face_frames(rng, {"AU12": synthetic.movements(rng, count)[1]})
    return np.array([align.align(image, points, recipe.crop) for image, points in frames])


def lbp():
    recipe = LBP.paper(upper_face=False)
    images = crops(recipe, 512).round().astype(np.uint8)
    region = (np.arange(120) // 12)[:, None] * 10 + np.arange(120) // 12

    def peer():
        codes = (local_binary_pattern(image, 8, 1, "nri_uniform").astype(int) for image in images)
        return np.array([np.bincount((region * 59 + code).ravel(), minlength=5900) for code in codes])

    ours, theirs = timed(lambda: recipe.compute(images)), timed(peer, 2)
    same = np.minimum(ours.result.reshape(len(images), -1), theirs.result).sum() / images.size
    yield faster("LBP histograms, 512 crops", ours, "scikit-image", theirs.warm, f"{same:.2%} of counts")


def gabor():
    images = crops(Gabor(), 64)
    banks = [np.array([gabor_bank.kernel(s, o) for o in range(8)]) for s in range(5)]
    reach = len(banks[-1][0]) // 2
    shape = [fft.next_fast_len(n + 2 * reach) for n in images.shape[1:]]
    centred = [np.pad(bank, ((0, 0), *[(reach - len(bank[0]) // 2,) * 2] * 2)) for bank in banks]
    spectra = fft.fft2(np.concatenate(centred), shape).astype(np.complex64)

    def peer(workers):
        pooled = []
        for image in images:
            spectrum = fft.fft2(np.pad(image, reach, mode="symmetric"), shape)
            filtered = fft.ifft2(spectrum * spectra, workers=workers, overwrite_x=True)[:, 2 * reach :, 2 * reach :]
            pooled.append(
                np.abs(filtered[:, :120, :96]).reshape(40, 15, 8, 96).sum(2).reshape(40, 15, 12, 8).sum(3) / 64
            )
        return np.array(pooled)

    ours = timed(lambda: gabor_bank.magnitudes(images))
    theirs = min((timed(lambda n=n: peer(n), 2) for n in {1, os.cpu_count()}), key=lambda run: run.warm)
    error = np.abs(ours.result.reshape(theirs.result.shape) - theirs.result).max() / theirs.result.max()
    yield faster("40 Gabor filters, 64 crops", ours, "SciPy FFT, one spectrum", theirs.warm, f"within {error:.0e}")
