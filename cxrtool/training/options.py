"""The options that decide a recipe."""

from dataclasses import dataclass
from typing import Any

from cxrtool.errors import UsageError
from cxrtool.models.registry import MODELS
from cxrtool.options import option
from cxrtool.preprocessing.options import as_region, region_option
from cxrtool.settings import Settings

_PROTOCOLS = ("grouped", "paper")


@dataclass(frozen=True)
class RecipeOptions:
    model: str = option("multiscale", f"One of {', '.join(MODELS)}, or your own as file.py:function.", metavar="MODEL")
    input: str | None = option(
        None,
        "The method of decompose that prepares the images. raw leaves them as they are.",
        metavar="METHOD",
        shown="the model's own",
    )
    modes: tuple[str, ...] = option(
        (),
        "Which of that method's components to use, numbered from 1, as in 3,4 or 1-5.",
        metavar="3,4",
        shown="all but EMD's residue",
        commas=True,
    )
    region: str | None = region_option("whole, or lungs for fusion on X-rays")
    protocol: str = option(
        "grouped",
        "paper trains as the model's paper does, and lets a patient be in both training and test. grouped does not.",
        metavar="grouped|paper",
    )
    epochs: int | None = option(
        None, "How many times a network goes through its training images.", metavar="N", shown="the model's own"
    )
    size: int | None = option(
        None, "Resize the images to this many pixels a side for the model.", metavar="N", shown="the model's own"
    )
    search: int | None = option(
        None, "Let each fold try N sets of modes on its training images, and use the best.", metavar="N"
    )
    set: dict[str, Any] = option(
        {},
        "Change a setting of the model or its input, as in dropout=0.2. Repeat the option to change several.",
        metavar="KEY=VALUE",
    )

    def __post_init__(self) -> None:
        as_region(self.region)
        if self.protocol not in _PROTOCOLS:
            raise UsageError(f"--protocol {self.protocol}: choose {' or '.join(_PROTOCOLS)}.")

    @property
    def settings(self) -> Settings:
        """All that the user changed."""
        common = {"epochs": self.epochs, "size": self.size, "search": self.search}
        return self.set | {key: value for key, value in common.items() if value is not None}
