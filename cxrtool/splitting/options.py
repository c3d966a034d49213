"""The options that decide the folds."""

from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.options import option

DRAWN = ("grouped", "patient", "image")
_USUAL_FOLDS = 5


@dataclass(frozen=True)
class SplitOptions:
    split: str | None = option(
        None,
        "How test images are chosen. grouped keeps each patient and all copies of a picture in one fold, patient "
        "keeps only each patient together, and image keeps neither. source and column=NAME test on each source, or "
        "each value of that column, in turn. given uses the dataset's own test set.",
        metavar="HOW",
        shown="grouped, or image with --protocol paper",
    )
    classes: tuple[str, ...] = option((), "Use only these classes.", metavar="A,B", commas=True)
    folds: int | None = option(None, "The number of folds.", metavar="N", shown=str(_USUAL_FOLDS))
    holdout: float | None = option(
        None,
        "Test once, on this share of the images, in place of folds. Without a share it is 0.2.",
        metavar="[SHARE]",
        bare=0.2,
    )
    repeats: int = option(
        1, "Do the whole cross-validation this many times, each with other folds.", metavar="N", least=1
    )
    split_seed: int = option(0, "Another number gives other folds.", metavar="N", least=0)

    def __post_init__(self) -> None:
        if self.by not in (*DRAWN, "source", "given") and not self.by.startswith("column="):
            raise UsageError(f"--split {self.by}: choose grouped, patient, image, source, given or column=NAME.")
        if not self.is_random and (self.folds or self.holdout or self.repeats > 1):
            raise UsageError(f"--split {self.by} fixes the folds, so leave out --folds, --holdout and --repeats.")
        if self.folds is not None and self.holdout is not None:
            raise UsageError("Give --folds or --holdout, not both.")
        if self.folds is not None and self.folds < 2:
            raise UsageError(f"--folds {self.folds}: it must be at least 2. For one test set, use --holdout 0.2.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise UsageError(f"--holdout {self.holdout:g}: give the share to test on, between 0 and 1, such as 0.2.")

    @property
    def by(self) -> str:
        return self.split or "grouped"

    @property
    def is_random(self) -> bool:
        return self.by in DRAWN

    @property
    def shares(self) -> list[float]:
        folds = self.folds or _USUAL_FOLDS
        return [self.holdout, 1 - self.holdout] if self.holdout else [1 / folds] * folds
