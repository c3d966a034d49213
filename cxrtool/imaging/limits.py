"""Limits on one image, far above any radiograph, checked before its pixels are decoded."""

from cxrtool.errors import UnreadableImage

MAX_PIXELS = 100_000_000
MAX_FILE_BYTES = 512 * 2**20


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImage(f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")


def check_bytes(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableImage(f"{size // 2**20:,} MiB is over the limit of {MAX_FILE_BYTES // 2**20} MiB a file")
