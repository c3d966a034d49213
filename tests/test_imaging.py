import io
import struct
import zlib

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import pixels
from pydicom.data import get_testdata_file

import cxrtool
from cxrtool.errors import UnreadableImage
from cxrtool.imaging import png
from cxrtool.imaging.levels import to_float
from cxrtool.imaging.picture import decode
from cxrtool.imaging.resize import to_square
from cxrtool.sources import phantoms
from tests.support import SHARED, dicom, needs_shared

CHEST = cv2.normalize(phantoms.draw("focal", np.random.default_rng(0))[0][:, 8:104], None, 0, 255, cv2.NORM_MINMAX)


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def rotated():
    exif = Image.Exif()
    exif[274] = 6
    return saved(Image.fromarray(np.rot90(CHEST)), "JPEG", exif=exif, quality=95)


GREY, DEEP = Image.fromarray(CHEST), np.rint(CHEST / 255 * 4095).astype(np.uint16)
SAME = {
    **{kind: saved(GREY, kind, quality=95) for kind in ("PNG", "JPEG", "BMP", "WEBP")},
    **{mode: saved(GREY.convert(mode), "PNG") for mode in ("P", "LA", "RGBA")},
    "lzw": saved(GREY, "TIFF", compression="tiff_lzw"),
    "cmyk": saved(GREY.convert("CMYK"), "JPEG", quality=95),
    "12 bits": saved(Image.fromarray(DEEP), "PNG"),
    "float": saved(Image.fromarray(CHEST / np.float32(255)), "TIFF"),
    "exif": rotated(),
    "dicom": dicom(DEEP, BitsStored=12),
    "monochrome1": dicom(4095 - DEEP, BitsStored=12, PhotometricInterpretation="MONOCHROME1"),
    "window": dicom(DEEP + 1000, WindowCenter=3048, WindowWidth=4096),
    "ct": dicom(
        np.rint(CHEST / 255 * 1500 - 326).astype(np.int16), Modality="CT", RescaleSlope=1, RescaleIntercept=-1024
    ),
}


@pytest.mark.parametrize("kind", SAME)
def test_every_encoding_gives_the_same_picture(kind, tmp_path):
    (tmp_path / "no suffix").write_bytes(SAME[kind])
    image = cxrtool.read_image(tmp_path / "no suffix")
    assert image.dtype == np.float32
    assert np.abs(image - CHEST / 255).mean() < 0.01


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "WEBP", "lzw", "dicom"])
def test_a_truncated_file_is_refused(kind):
    with pytest.raises(UnreadableImage, match=r"truncated|damaged"):
        decode(SAME[kind][: len(SAME[kind]) * 2 // 3])


@pytest.mark.parametrize("seed", range(8))
def test_the_quick_png_route_equals_opencvs_decoder(seed):
    random = np.random.default_rng(seed)
    image = cv2.resize(CHEST, random.integers(2, 700, 2).tolist())
    data = saved(Image.fromarray(image), "PNG", compress_level=seed)
    np.testing.assert_array_equal(
        png.decode_plain_grey(png.checked_chunks(data), *image.shape[::-1]),
        cv2.imdecode(np.frombuffer(data, np.uint8), 0),
    )
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(data[:70] + bytes([data[70] ^ 16]) + data[71:])


def test_a_large_jpeg_decoded_small_gives_the_same_square_and_its_true_shape():
    full, small = decode(SAME["exif"]), decode(SAME["exif"], enough=32)
    assert (small.pixels.shape, small.shape, full.shape) == ((64, 48), CHEST.shape, CHEST.shape)
    assert np.abs(to_square(to_float(small.pixels), 16) - to_square(to_float(full.pixels), 16)).max() < 0.005


def test_a_huge_header_is_refused_before_decoding():
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + SAME["PNG"][24:29]
    with pytest.raises(UnreadableImage, match="100 megapixels"):
        decode(SAME["PNG"][:12] + header + struct.pack(">I", zlib.crc32(header)) + SAME["PNG"][33:])


@pytest.mark.parametrize(
    "name",
    [
        "MR_small.dcm",
        "MR_small_RLE.dcm",
        "MR_small_jp2klossless.dcm",
        "MR_small_jpeg_ls_lossless.dcm",
        "MR_small_bigendian.dcm",
        "MR2_J2KR.dcm",
        "vlut_04.dcm",
        "RG1_UNCR.dcm",
    ],
)
def test_dicom_agrees_with_pydicoms_own_lookup_tables(name):
    path = get_testdata_file(name, download=False)
    header = pydicom.dcmread(path)
    expected = pixels.apply_voi_lut(pixels.apply_modality_lut(header.pixel_array, header), header).astype(float)
    sign = -1 if header.PhotometricInterpretation == "MONOCHROME1" else 1
    assert np.corrcoef(cxrtool.read_image(path).ravel(), sign * expected.ravel())[0, 1] > 0.9999


def test_dicom_padding_is_black_and_takes_no_range():
    stored = np.pad(DEEP, 4, constant_values=60_000)
    image = to_float(decode(dicom(stored, PixelPaddingValue=60_000)).pixels)
    assert image[0].max() == 0
    assert np.abs(image[4:-4, 4:-4] - CHEST / 255).mean() < 0.01


def test_resizing_stretches_and_averages_areas():
    image = np.random.default_rng(0).random((24, 40), np.float32)
    np.testing.assert_allclose(to_square(image, 8), image.reshape(8, 3, 8, 5).mean((1, 3)), atol=1e-6)


@needs_shared
def test_the_awkward_files():
    reference = cxrtool.read_image(SHARED / "awkward/reference.png")
    for path in (SHARED / "awkward/same").iterdir():
        assert np.abs(cxrtool.read_image(path) - reference).mean() < 0.01, path
    reasons = set()
    for path in (SHARED / "awkward/bad").iterdir():
        with pytest.raises(UnreadableImage) as caught:
            decode(path.read_bytes())
        reasons.add(str(caught.value))
    assert len(reasons) == 7
