"""The options that decide a dataset."""

from dataclasses import dataclass
from pathlib import Path

from cxrtool.errors import UsageError
from cxrtool.imaging.formats import parse_window
from cxrtool.options import argument, option
from cxrtool.sources.choices import Choices


@dataclass(frozen=True, kw_only=True)
class IngestOptions:
    sources: tuple[Path, ...] = argument("Folders and archives of images.", (Path("data"),), metavar="[SOURCE]...")
    choices: Choices
    per_class: str | None = option(None, "Keep at most this many images, or scans, of each class.", metavar="N|min")
    size: int = option(256, "The stored images' side, in pixels.", least=16, most=2048)
    window: str = option("lung", "The CT window.", metavar="lung|file|C,W")
    skip_bad: bool = option(False, "Go on even if over a tenth of a class is unreadable.")

    def __post_init__(self) -> None:
        parse_window(self.window)
        if not self.sources:
            raise UsageError("The list of sources is empty. Name a folder or an archive of images.")
        if self.per_class and self.choices.multi_label:
            raise UsageError("--per-class needs one class for each image. With --multi-label, choose rows by --where.")
        if self.per_class not in (None, "min") and not (str(self.per_class).isdecimal() and int(str(self.per_class))):
            raise UsageError(f"--per-class {self.per_class}: give a number of images, or min.")
