import numpy as np
import pytest
import pywt
from PIL import Image
from scipy import interpolate, ndimage
from skimage.morphology import local_maxima

import cxrtool
from cxrtool.decompositions import emd, ewt, thin_plate
from cxrtool.decompositions.method import Method
from cxrtool.decompositions.registry import METHODS
from cxrtool.errors import UsageError
from cxrtool.imaging.resize import to_squares
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.sources import phantoms

RANDOM = np.random.default_rng(0)
CHESTS = np.stack([phantoms.draw(label, RANDOM, 48)[0] for label in phantoms.CLASSES]) / np.float32(255)
ODD = {
    "flat": np.full((1, 20, 20), 0.5),
    "saturated": (4 * CHESTS[:1] - 1).clip(0, 1),
    "letterboxed": np.pad(CHESTS[:1], ((0, 0), (20, 20), (0, 0))),
    "tiny": RANDOM.random((1, 2, 3)),
    "narrow": RANDOM.random((1, 9, 41)),
}
# A method whose output changes needs a new version, or users' caches go stale.
KNOWN = {
    ("raw", 1): 602.963,
    ("ewt", 1): 725.629,
    ("emd", 1): 795.590,
    ("homomorphic", 1): 657.951,
    ("gaussian", 1): 601.885,
    ("dwt", 1): 957.556,
}


def fingerprint(method):
    components = cxrtool.decompose(CHESTS[:1], method)
    return float((np.abs(components) * np.random.default_rng(1).random(components.shape)).sum())


@pytest.mark.parametrize("method", METHODS)
def test_contract(method, ingested):
    before = CHESTS.copy()
    components = cxrtool.decompose(CHESTS, method)
    assert components.shape[:3] == CHESTS.shape and components.dtype == np.float32
    np.testing.assert_array_equal(CHESTS, before)
    np.testing.assert_allclose(cxrtool.decompose(CHESTS[1:2], method), components[1:2], atol=1e-6)
    assert fingerprint(method) == pytest.approx(KNOWN[method, METHODS[method].version], rel=1e-4)
    for name, images in ODD.items():
        assert np.abs(cxrtool.decompose(images, method)).max() < 3, name
    with pytest.raises(UsageError, match="no setting 'colour'"):
        cxrtool.decompose(CHESTS, method, colour=1)

    assert ingested.json("decompose", "--method", method, "--size", 16, "--preview", "p.png")["decomposed"] == 72
    assert (ingested.folder / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "already cached" in ingested("decompose", "--method", method, "--size", 16).stdout
    dataset = cxrtool.load_dataset(workspace=ingested.work)
    every_mode = Preprocessor(Method.named(method), 16, tuple(range(1, components.shape[-1] + 1)))
    cached = ComponentCache(dataset, every_mode).modes()[np.array([70])]
    np.testing.assert_allclose(cached, cxrtool.decompose(to_squares(dataset.images([70]), 16), method), atol=1e-6)


@pytest.mark.parametrize("shape", [(64, 64), (33, 33), (40, 57), (31, 48)])
def test_ewt_equals_pyewt_and_inverts(shape):
    import pyewt

    image = np.random.default_rng(0).random(shape)
    bank = pyewt.ewt2d_lp_filterbank(np.array(ewt.BOUNDARIES), shape[1], shape[0])
    expected = np.stack([np.fft.ifft2(np.conj(ring) * np.fft.fft2(image)).real for ring in bank], -1)
    modes = cxrtool.decompose(image[None], "ewt")
    np.testing.assert_allclose(modes[0], expected, atol=1e-5)
    np.testing.assert_allclose(ewt.inverse(modes)[0], image, atol=1e-5)


def test_ewt_puts_a_tone_between_the_users_boundaries():
    tone = np.tile(np.cos(2 * np.pi * 16 / 64 * np.arange(64)), (1, 64, 1))
    assert cxrtool.decompose(tone, "ewt", boundaries=[0.6, 2.5]).std((0, 1, 2)) == pytest.approx(
        [0, 0.5**0.5, 0], abs=1e-3
    )
    radii, spectrum = ewt.pseudo_polar_spectrum(tone)
    assert radii[spectrum.argmax()] == pytest.approx(np.pi / 2, abs=0.05)


def test_gaussian_equals_scipy():
    expected = ndimage.gaussian_filter(CHESTS, (0, 1.7, 1.7))
    np.testing.assert_allclose(cxrtool.decompose(CHESTS, "gaussian", sigma=1.7)[..., 0], expected, atol=1e-5)


@pytest.mark.parametrize("wavelet", ["haar", "db2"])
def test_dwt_equals_pywavelets_multiresolution_analysis(wavelet):
    low, *details = pywt.mra2(CHESTS[0], wavelet, 4, transform="dwt2", mode="symmetric")
    bands = cxrtool.decompose(CHESTS[:1], "dwt", wavelet=wavelet)[0]
    np.testing.assert_allclose(bands, np.stack([low, *map(sum, details)], -1), atol=1e-5)


def test_the_homomorphic_filter_weakens_uneven_light():
    x = np.arange(64) * 2 * np.pi / 64
    image = np.tile(0.25 * np.exp(0.5 * np.cos(x) + 0.1 * np.cos(16 * x)), (1, 64, 1))
    filtered = cxrtool.decompose(image, "homomorphic", clahe=False)[..., 0]
    before, after = (np.abs(np.fft.rfft(each[0, 0]))[[1, 16]] for each in (image, filtered))
    gain = (0.5 + (1 - np.exp(-1 / 32))) / 1.5
    assert after[0] / after[1] == pytest.approx(gain * before[0] / before[1], rel=0.1)


def test_clahe_alone_raises_local_contrast():
    dull = 0.4 + 0.1 * CHESTS
    assert cxrtool.decompose(dull, "homomorphic", filter=False).std() > 1.5 * dull.std()


@pytest.mark.parametrize("knots", [30, 1500])
def test_the_spline_equals_scipys(knots):
    random = np.random.default_rng(knots)
    points = np.column_stack(np.divmod(random.choice(90 * 110, knots, replace=False), 110))
    heights = random.random(knots)
    expected = interpolate.RBFInterpolator(points, heights)(np.indices((90, 110)).reshape(2, -1).T)
    np.testing.assert_allclose(thin_plate.surface((90, 110), points, heights).ravel(), expected, atol=1e-3)


def test_maxima_are_those_of_morphological_reconstruction():
    image = np.random.default_rng(0).integers(0, 4, (40, 40)) / 4
    patches, total = ndimage.label(local_maxima(image), np.ones((3, 3)))
    assert set(patches[tuple(emd.regional_maxima(image).T)]) == set(range(1, total + 1))


def test_emd_follows_transposition_and_scale_and_coarsens():
    parts = cxrtool.decompose(CHESTS[:1], "emd")[0]
    np.testing.assert_allclose(cxrtool.decompose(CHESTS[:1].swapaxes(1, 2), "emd")[0].swapaxes(0, 1), parts, atol=2e-3)
    np.testing.assert_allclose(cxrtool.decompose(CHESTS[:1] / 2, "emd")[0], parts / 2, atol=2e-3)
    extrema = [local_maxima(imf).sum() for imf in np.moveaxis(parts[..., :6], -1, 0) if imf.any()]
    assert len(extrema) >= 2 and extrema == sorted(extrema, reverse=True)


def test_emd_separates_two_tones_as_pyemd_does_in_one_dimension():
    from PyEMD import EMD

    x = np.arange(96)
    fast, slow = np.sin(2 * np.pi * (x + 0.1) / 8), np.sin(2 * np.pi * x / 48)
    image = 0.5 + 0.1 * (fast + slow)[:, None] + 0.1 * (fast + slow)
    first = cxrtool.decompose(image[None], "emd")[0, ..., 0]
    expected = EMD().emd(fast + slow)[0]
    assert (
        np.corrcoef(first[12:-12, 12:-12].ravel(), (expected[:, None] + expected)[12:-12, 12:-12].ravel())[0, 1] > 0.97
    )


def test_the_pyemd_engine_is_emd2d():
    from PyEMD.EMD2d import EMD2D

    expected = EMD2D(MAX_ITERATION=3).emd(CHESTS[0].astype(float), max_imf=6)[0]
    np.testing.assert_allclose(cxrtool.decompose(CHESTS[:1], "emd", engine="pyemd")[0, ..., 0], expected, atol=1e-4)


def test_a_changed_parameter_image_or_plugin_never_meets_a_stale_cache(tool, source):
    tool("ingest", source)
    plugin = tool.folder / "mine.py"
    for gain, made in [(2, 72), (2, 0), (3, 72)]:
        plugin.write_text(f"def scale(images, offset=0.0):\n    return {gain} * images + offset\n")
        assert tool.json("decompose", "--method", "mine.py:scale")["decomposed"] == made
    assert tool.json("decompose", "--method", "mine.py:scale", "--set", "offset=1")["decomposed"] == 72
    assert tool.json("decompose", "--method", "mine.py:scale", "--set", "offset=0")["decomposed"] == 0
    other = phantoms.draw("clear", np.random.default_rng(9))[0]
    Image.fromarray(other).save(source / "clear/clear-0000.png")
    tool("ingest", source)
    assert tool.json("decompose", "--method", "mine.py:scale")["decomposed"] == 72
