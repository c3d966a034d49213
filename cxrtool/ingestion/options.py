"""The options that decide a dataset."""

from dataclasses import dataclass
from pathlib import Path

from cxrtool.errors import UsageError
from cxrtool.imaging.formats import parse_window
from cxrtool.options import argument, option
from cxrtool.sources.choices import Choices


@dataclass(frozen=True, kw_only=True)
class IngestOptions:
    sources: tuple[Path, ...] = argument(
        "The folders or archives that hold the images.", (Path("data"),), metavar="[SOURCE]..."
    )
    choices: Choices
    per_class: str | None = option(
        None,
        "Keep at most N images, or scans, of each class. min keeps as many as the smallest class has.",
        metavar="N|min",
    )
    size: int = option(
        256, "Store each image as a square of this many pixels a side.", metavar="N", least=16, most=2048
    )
    window: str = option(
        "lung",
        "The grey-level window for CT: the lung window, each file's own, or a centre and a width in Hounsfield units.",
        metavar="lung|file|C,W",
    )
    skip_bad: bool = option(False, "Go on even if more than a tenth of a class's files cannot be read.")

    def __post_init__(self) -> None:
        parse_window(self.window)
        if not self.sources:
            raise UsageError("The list of sources is empty. Name a folder or an archive of images.")
        if self.per_class and self.choices.multi_label:
            raise UsageError("--per-class needs one class for each image. With --multi-label, choose rows by --where.")
        if self.per_class not in (None, "min") and not (str(self.per_class).isdecimal() and int(str(self.per_class))):
            raise UsageError(f"--per-class {self.per_class}: give a number of images, or min.")
