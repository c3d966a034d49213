"""Pixels that are not what their files declare. The oracle is the picture that each test starts from."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate

import cxrtool
from cxrtool.errors import UnreadableImage
from cxrtool.imaging.levels import to_float
from cxrtool.imaging.picture import decode
from tests.support import TINY, dicom, noise
from tests.test_imaging import CHEST, DEEP, SAME, saved

UNITS = np.rint(CHEST / 255 * 1100 - 1000).astype(np.int32)
IN_LUNG_WINDOW = (UNITS + 1350) / 1500


def error(data, expected=CHEST / 255):
    return np.median(np.abs(to_float(decode(data).pixels) - expected))


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize(
    "marker", ["one just above", "one at the top", "a letter", "a smooth letter", "a frame", "two levels", "much text"]
)
@pytest.mark.parametrize("kind", ["PNG", "DICOM"])
def test_markers_do_not_change_the_brightness(kind, marker, bits):
    stored = np.rint(CHEST / 255 * (2**bits - 1)).astype(np.uint16)
    match marker:
        case "one just above":
            stored[0, 0] = 2**bits
        case "one at the top":
            stored[0, 0] = 65535
        case "a letter":
            stored[:12, :12] = 65535
        case "a smooth letter":
            stored[:8, :12] = np.linspace(2 ** (bits + 1) + 4000, 65535, 96).reshape(8, 12)
        case "two levels":
            stored[:10, :10], stored[-1, -1] = 2**bits, 65535
        case "much text":
            stored[:3] = np.linspace(0, 2 ** (bits + 2) - 1, stored.shape[1])
        case "a frame":
            stored[:24] = 65535
    assert error(saved(Image.fromarray(stored), "PNG") if kind == "PNG" else dicom(stored)) < 0.02


def test_a_dim_picture_keeps_its_depth():
    stored = np.rint((CHEST / 255) ** 3 * 6000).astype(np.uint16)
    assert np.abs(to_float(decode(saved(Image.fromarray(stored), "PNG")).pixels) - stored / 16383).max() < 1e-4


@pytest.mark.parametrize("sequence", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize(
    "declared, used, packed",
    [(8, 8, True), (8, 8, False), (12, 12, False), (16, 12, False), (16, 8, False), (12, 16, False), (16, 15, False)],
)
@pytest.mark.parametrize("first", [0, -2048])
def test_lookup_tables_of_every_width(sequence, declared, used, packed, first):
    entries = np.rint(np.linspace(0, 1, 4096) ** 0.5 * (2**used - 1)).astype("u1" if packed else "<u2")
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, first % 65536, declared])
    table.add_new("LUTData", "OW", entries.tobytes())
    stored = DEEP.astype(np.int16) + first if first else DEEP
    assert error(dicom(stored, **{sequence: [table]}), (DEEP / 4095) ** 0.5) < 0.003


@pytest.mark.parametrize(
    "stored, fields",
    [
        ((UNITS + 1024).astype(np.uint16), {}),
        ((UNITS + 1024).astype(np.int16), {"RescaleSlope": 1, "RescaleIntercept": 0}),
        ((UNITS + 32768).astype(np.uint16), {}),
        ((UNITS + 32768).astype(np.int16), {}),
        (UNITS.astype(np.uint16), {"RescaleSlope": 1, "RescaleIntercept": 0}),
        ((UNITS % 4096).astype(np.uint16), {"BitsStored": 12}),
        (UNITS.astype(np.int16), {}),
        (UNITS.astype(np.int16), {"RescaleSlope": 1, "RescaleIntercept": -1024}),
        (np.where(CHEST < 20, -30, UNITS + 1024).astype(np.int16), {}),
    ],
)
def test_ct_without_its_rescale_or_sign(stored, fields):
    assert error(dicom(stored, Modality="CT", **fields), IN_LUNG_WINDOW) < 0.002


def test_ct_on_another_scale_is_stretched_with_a_warning(tmp_path):
    (tmp_path / "ct").write_bytes(dicom(CHEST * np.uint16(257), Modality="CT", RescaleSlope=1, RescaleIntercept=-1024))
    with pytest.warns(UserWarning, match="not Hounsfield"):
        assert np.abs(cxrtool.read_image(tmp_path / "ct") - CHEST / 255).max() < 0.01


@pytest.mark.parametrize("stored", [UNITS.astype(np.uint16), (UNITS + 32768).astype(np.uint16)])
def test_ct_saved_as_png(stored):
    assert error(saved(Image.fromarray(stored), "PNG")) < 0.005


def compressed(stream, syntax, **fields):
    header, buffer = pydicom.dcmread(io.BytesIO(dicom(DEEP, BitsStored=12))), io.BytesIO()
    header.file_meta.TransferSyntaxUID, header.PixelData = syntax, encapsulate([stream])
    header["PixelData"].VR, header["PixelData"].is_undefined_length = "OB", True
    header.update(fields)
    header.save_as(buffer)
    return buffer.getvalue()


STREAMS = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_encode(DEEP, 95, bitspersample=12),
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode(DEEP),
}


@pytest.mark.parametrize("syntax", STREAMS)
def test_deep_jpeg_alone_and_in_dicom(syntax):
    stream = STREAMS[syntax]
    assert error(stream) < 0.01 and error(compressed(stream, syntax)) < 0.01
    assert error(compressed(stream, uid.JPEGBaseline8Bit)) < 0.01
    for damaged in (
        stream[:900] + stream[-2:],
        stream[: len(stream) // 2],
        compressed(stream[:300], syntax),
        compressed(stream, syntax, Rows=999),
    ):
        with pytest.raises(UnreadableImage, match="damaged"):
            decode(damaged)


def test_a_deep_jpeg_is_turned_upright():
    exif = Image.Exif()
    exif[274] = 6
    stream, segment = imagecodecs.jpeg8_encode(np.rot90(DEEP).copy(), 95, bitspersample=12), exif.tobytes()
    assert error(stream[:2] + b"\xff\xe1" + struct.pack(">H", len(segment) + 2) + segment + stream[2:]) < 0.01


@pytest.mark.parametrize(
    "name, twin", [("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"), ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm")]
)
def test_other_encoders_lossless_files_equal_their_twins(name, twin):
    one, other = (cxrtool.read_image(get_testdata_file(each, download=False)) for each in (name, twin))
    np.testing.assert_array_equal(one, other)


def test_damaged_streams_do_not_end_an_ingest(tool):
    generator = np.random.default_rng(0)
    for label in ("a", "b"):
        tool.write(f"data/{label}/good.dcm", dicom(noise(ord(label)), BitsStored=8))
    for at in range(240):
        syntax = list(STREAMS)[at % 3]
        stream = bytearray(STREAMS[syntax])
        stream[generator.integers(2, 120)] = generator.integers(256)
        tool.write(f"data/a/{at}.dcm", compressed(bytes(stream), syntax))
    assert "as unreadable" in tool.process("ingest", "--skip-bad", "--size", 16).stderr


@pytest.mark.parametrize("kind", ["PNG", "RGBA", "12 bits"])
def test_no_changed_bit_of_a_png_goes_unseen(kind):
    data = SAME[kind]
    for position in np.random.default_rng(0).integers(data.index(b"IDAT") + 4, len(data) - 12, 100):
        with pytest.raises(UnreadableImage, match="damaged"):
            decode(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])


def test_a_pngs_inner_checksum_counts_too():
    data = saved(Image.fromarray(CHEST), "PNG", compress_level=0)
    start, end = data.index(b"IDAT"), len(data) - 16
    chunk = data[start : start + 100] + bytes([data[start + 100] ^ 1]) + data[start + 101 : end]
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(data[:start] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[end + 4 :])


def test_scouts_are_no_samples_and_windows_must_match(tool):
    others = {
        "scout": {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
        "topogram": {"SeriesDescription": "Topogram 0.6 T20f"},
        "screen": {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
        "dose": {"SeriesDescription": "Dose Report"},
        "summary": {"ImageType": ["DERIVED", "SECONDARY"], "SeriesDescription": "Exam Summary"},
        "report": {"Modality": "SR"},
    }
    slices = {str(at): {"SeriesDescription": "CHEST LOW DOSE SCREENING"} for at in range(4)}
    for seed, (source, label, name) in enumerate(
        (s, c, n) for s in ("one", "two") for c in "ab" for n in slices | others
    ):
        fields = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024, **(slices | others)[name]}
        tool.write(f"{source}/{label}/{name}", dicom(noise(seed) * np.uint16(5), **fields))
    result = tool.json("ingest", "one", "--size", 32)
    assert result["classes"] == {"a": 4, "b": 4} and {each["file"][2:] for each in result["rejected"]} == set(others)

    tool("train", "--name", "m", *TINY, "--modes", 1, "--holdout", 0.3)
    assert len(tool.json("predict", "m", "two")["predictions"]) == 8
    tool("ingest", "two", "--size", 32, "--window", "40,400")
    advice = tool("evaluate", "m", code=1).stderr.split()[-1].rstrip(".")
    tool("ingest", "two", "--size", 32, advice)
    assert tool.json("evaluate", "m")["images"] == 8
