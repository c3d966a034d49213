"""PNG, JPEG, TIFF, BMP and WebP."""

import io
import warnings
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from cxrtool.errors import UnreadableImage
from cxrtool.imaging import deep_jpeg, depth, levels, png
from cxrtool.imaging.limits import MAX_PIXELS, check_pixels

_TIFF_BITS, _TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0
_PNG_BITS_OFFSET = 24

# Our own pixel limit applies, and damaged metadata does not harm the picture.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(data: bytes, kind: str, enough: int | None = None) -> tuple[np.ndarray, tuple[int, ...]]:
    """Upright grayscale pixels, uint8 or uint16, and their full shape.

    A JPEG decodes faster at a half, a quarter or an eighth of its size, and does where that leaves `enough` a side.
    """
    try:
        if kind == "JPEG" and (frame := deep_jpeg.read_frame(data)) and not frame.is_ordinary:
            pixels = _deep_jpeg(data)
            return pixels, pixels.shape
        image = Image.open(io.BytesIO(data), formats=[kind])
        check_pixels(*image.size)
        _check_single(image)
        full = image.size
        image.draft("L", (enough, enough) if enough else None)  # A JPEG's colour need not be decoded either.
        drafted = image.size
        pixels = _pixels(image, data, kind)
        turned = pixels.shape != drafted[::-1]
        return pixels, full if turned else full[::-1]
    except Image.DecompressionBombError:
        raise UnreadableImage(f"it is over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage(f"the {kind} header is damaged or of an unsupported kind") from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, cv2.error) as error:
        raise UnreadableImage(f"the {kind} data is truncated or damaged ({error})") from None


def _pixels(image: Image.Image, data: bytes, kind: str) -> np.ndarray:
    if kind == "PNG" and (plain := png.decode_plain_grey(png.checked_chunks(data), *image.size)) is not None:
        return plain
    bits = data[_PNG_BITS_OFFSET] if kind == "PNG" else int(np.max(_tiff_tag(image, _TIFF_BITS, 8)))
    if bits == 16 and image.mode in ("RGB", "RGBA", "LA"):
        return _deep_colour(data)
    inverted = _tiff_tag(image, _TIFF_PHOTOMETRIC, None) == _WHITE_IS_ZERO
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        pixels = depth.fill_range(np.asarray(image))
        return ~pixels if inverted else pixels  # Pillow inverts only up to 8 bits.
    if image.has_transparency_data:
        grey_alpha = np.asarray(image.convert("RGBA").convert("LA"))
        return _over_black(grey_alpha[..., 0], grey_alpha[..., 1])
    return np.asarray(image if image.mode == "L" else image.convert("L"))


def _tiff_tag(image: Image.Image, tag: int, default: int | None) -> Any:
    return getattr(image, "tag_v2", {}).get(tag, default)


def _check_single(image: Image.Image) -> None:
    """Refuse stacks and animations. A smaller second page is a thumbnail, as are a JPEG's extra pictures."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        size = image.size
        image.seek(1)
        if image.size == size:
            raise UnreadableImage("it holds several frames; save each as its own file")
        image.seek(0)


def _deep_jpeg(data: bytes) -> np.ndarray:
    values = deep_jpeg.decode(data)
    grey = values if values.ndim == 2 else levels.luma(values)
    image = Image.fromarray(grey if grey.dtype == np.uint8 else depth.fill_range(grey))
    if (start := data.find(b"Exif\0\0", 0, 64)) > 0:
        image.info["exif"] = data[start : start + 2**16]
    return np.asarray(ImageOps.exif_transpose(image))


def _deep_colour(data: bytes) -> np.ndarray:
    """Pillow would drop the low byte of 16-bit colour."""
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgr is None:
        raise ValueError("its 16-bit pixels cannot be decoded")
    grey = depth.fill_range(bgr if bgr.ndim == 2 else levels.luma(bgr[..., 2::-1]))
    return _over_black(grey, bgr[..., 3]) if bgr.shape[2:] == (4,) else grey


def _over_black(grey: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    if alpha.min() == alpha.max():
        return np.ascontiguousarray(grey)
    return np.rint(grey * levels.to_float(alpha)).astype(grey.dtype)
