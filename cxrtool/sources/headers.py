"""The DICOM headers of a source's images, read before any pixel is."""

from collections.abc import Iterable

from cxrtool import parallel
from cxrtool.errors import UnreadableImage
from cxrtool.imaging import formats
from cxrtool.imaging.header import NO_HEADER, Header
from cxrtool.messages import progress
from cxrtool.sources.source import Image


def read_headers(images: Iterable[Image]) -> dict[Image, Header]:
    """Only of those that may be DICOM files."""
    dicoms = [image for image in images if _may_be_dicom(image.file.name)]
    headers = {}
    with progress("Reading DICOM headers", len(dicoms), "file") as bar:
        for image, header in zip(dicoms, parallel.thread_map(_read_header, dicoms)):
            headers[image] = header
            bar.update()
    return headers


def _may_be_dicom(name: str) -> bool:
    return not formats.is_image_name(name) or name.lower().endswith(formats.DICOM_SUFFIXES)


def _read_header(image: Image) -> Header:
    from cxrtool.imaging import dicom

    try:
        return dicom.read_header(image.file.read())
    except UnreadableImage:
        return NO_HEADER
