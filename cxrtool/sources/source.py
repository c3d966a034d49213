"""One folder or archive that the user named, sorted into images, tables and what is left out."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cxrtool.errors import CxrError
from cxrtool.sources import layout, parallel_folders
from cxrtool.sources.accounting import LeftOut
from cxrtool.sources.archives import Lister
from cxrtool.sources.files import File
from cxrtool.sources.naming import source_names

_UNREAD_FORMATS = {
    r"\.np[yz]": "NumPy arrays are not read, except in MedMNIST's layout, with train_images and train_labels",
    r"\.(mh[ad]|nrrd|hdr)": "this kind of volume is not read; save it as .nii or as DICOM",
    r"\.(h5|hdf5|mat|parquet|tfrec|tfrecords?)": "packed arrays are not read; save each picture as a PNG file",
    r"\.(7z|rar|(zip|7z|tar|tar\.gz)\.(\d{3}|a[a-z])|z\d\d)": "this kind of archive is not read; unpack it first",
    r"\.(dcm|png|jpe?g|tiff?)\.(gz|bz2|xz|zst)": "compressed images are not read; unpack them first",
}


@dataclass(frozen=True, slots=True, eq=False)
class Image:
    source: str
    file: File
    folders: tuple[str, ...]  # From the source's own name down.


def search_path(pattern: str, image: Image) -> str:
    """The first group, or else the whole match, in the file's name or failing that its path."""
    for text in (image.file.name, image.file.path, f"{image.source}/{image.file.path}"):
        if match := re.search(pattern, text):
            return match[min(1, match.re.groups)] or ""
    return ""


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    path: Path
    images: list[Image]
    others: list[File]
    left_out: list[LeftOut]

    def folders_of(self, path: str) -> tuple[str, ...]:
        return (*self.name.split("/"), *layout.folders(path))


def open_sources(paths: Sequence[Path], stack: ExitStack) -> list[Source]:
    lister = Lister(stack)
    return [_open(path, name, lister.files(path)) for path, name in zip(paths, source_names(paths))]


def _open(path: Path, name: str, files: list[File]) -> Source:
    source = Source(name, path, [], [], [])
    pictures = []
    for file in files:
        if file.is_image():
            pictures.append(file)
        elif reason := _why_unread(file.name):
            source.left_out.append(LeftOut(name, file.path, "unread format", reason))
        else:
            source.others.append(file)

    masks = layout.named_as_masks([file.path for file in pictures])
    masks |= parallel_folders.masks([file for file in pictures if file.path not in masks])
    copies = parallel_folders.copies([file for file in pictures if file.path not in masks])
    for file in pictures:
        if file.path in masks:
            source.left_out.append(LeftOut(name, file.path, "mask", "it is a mask"))
        elif file.path in copies:
            reason = f"it is another version of {copies[file.path]}"
            source.left_out.append(LeftOut(name, file.path, "version", reason))
        else:
            source.images.append(Image(name, file, source.folders_of(file.path)))

    if not source.images and source.left_out:
        example = source.left_out[0]
        raise CxrError(f"{path} holds no images that cxrtool can use. {example.file}: {example.reason}.")
    if not source.images:
        raise CxrError(f"{path} holds no images. Give a folder or archive with one folder of images per class.")
    return source


def _why_unread(name: str) -> str:
    return next((reason for suffix, reason in _UNREAD_FORMATS.items() if re.search(f"{suffix}$", name.lower())), "")
