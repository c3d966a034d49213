"""The options that decide a run."""

from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.messages import spoken
from cxrtool.options import option
from cxrtool.splitting.options import SplitOptions
from cxrtool.training.options import RecipeOptions

_UNITS = ("image", "scan", "patient")


def dataset_option() -> str | None:
    return option(None, "The dataset to use. Leave it out if the workspace has only one.", metavar="NAME")


def positive_option() -> str | None:
    return option(None, "The class that counts as positive, for sensitivity and specificity.", metavar="CLASS")


def unit_option(shown: str) -> str | None:
    about = "Give one result for each image, each CT scan or each patient."
    return option(None, about, metavar="|".join(_UNITS), shown=shown)


def check_unit(unit: str | None) -> None:
    if unit not in (None, *_UNITS):
        raise UsageError(f"--unit {unit}: choose {spoken(_UNITS, joiner='or')}.")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    dataset: str | None = dataset_option()
    name: str | None = option(None, "A name for the run.", metavar="NAME", shown="made from its settings")
    recipe: RecipeOptions
    splitting: SplitOptions
    seed: int = option(
        0, "Another number gives another random start to training, on the same folds.", metavar="N", least=0
    )
    positive: str | None = positive_option()
