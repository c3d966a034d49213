"""Limits on one file, far above any radiograph or scan, checked before its pixels are decoded."""

from cxrtool.errors import UnreadableImage

MAX_PIXELS = 100_000_000
MAX_FILE_BYTES = 512 * 2**20
MAX_SLICES = 5000
MAX_VOLUME_BYTES = 2**30


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImage(f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")


def check_volume(width: int, height: int, slices: int, bytes_a_value: int) -> None:
    if min(width, height, slices) < 1:
        raise UnreadableImage(f"its header declares {width} x {height} x {slices} values, which cannot be a volume")
    if slices > MAX_SLICES or width * height * slices * bytes_a_value > MAX_VOLUME_BYTES:
        raise UnreadableImage(
            f"its header declares {width:,} x {height:,} x {slices:,} values, which is over the limit of "
            f"{MAX_SLICES:,} slices or {MAX_VOLUME_BYTES // 2**30} GiB a volume"
        )
    check_pixels(width, height)


def check_bytes(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableImage(f"{size // 2**20:,} MiB is over the limit of {MAX_FILE_BYTES // 2**20} MiB a file")
