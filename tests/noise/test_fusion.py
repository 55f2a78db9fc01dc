import numpy as np
import pytest
from numpy.testing import assert_allclose

from orbitsynth import Camera, Exposure
from orbitsynth.noise.background import Background
from orbitsynth.noise.fusion import FusionSettings, PaperFusion
from orbitsynth.radiometry.colour import WHITE_RADIANCE
from orbitsynth.radiometry.spectra import RGB


def test_the_papers_fusion_has_its_weights_edges_and_noise():
    image = np.full((200, 200, 3), 100, np.float32)
    image[:, 100:] = 200
    background = np.full(image.shape, 150, np.uint8)
    clean, noisy = (
        PaperFusion(settings, background, 0.2)(image, None, np.random.default_rng(0))
        for settings in (FusionSettings(noise_variance=0), FusionSettings())
    )
    assert clean[50, 20].tolist() == [round(0.8 * 0.8 * 100 + 0.2 * 150)] * 3
    edge = clean[50, :, 0] - (0.64 * image[50, :, 0] + 30)
    assert np.flatnonzero(edge > 1).tolist() in ([99], [100])
    assert edge.max() == pytest.approx(0.8 * 0.2 * 255, abs=1)
    noise = (noisy - clean) / 255
    assert abs(noise.mean()) < 3e-4
    assert noise.var() == pytest.approx(0.001, rel=0.02)


def test_a_composited_spacecraft_is_opaque():
    radiance = np.full((1, 3, 3), [[0.3], [0.15], [0]], np.float32) * WHITE_RADIANCE
    coverage = np.array([[1, 0.5, 0]], np.float32)
    exposure = Exposure(Camera.from_fov(3, 1, 10), RGB, 0, 0.0, 0.0, np.zeros(3), coverage)
    image = Background(lambda _: np.ones((1, 3, 3), np.float32))(radiance, exposure)
    assert_allclose(image[0] / WHITE_RADIANCE, np.full((3, 3), [[0.3], [0.65], [1]]), rtol=1e-5)
