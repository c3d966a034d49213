"""The options that decide a run."""

from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.messages import spoken
from cxrtool.options import option
from cxrtool.splitting.options import SplitOptions
from cxrtool.training.options import RecipeOptions

_UNITS = ("image", "scan", "patient")


def dataset_option() -> str | None:
    return option(None, "May be left out when there is one.", metavar="NAME")


def positive_option() -> str | None:
    return option(None, "The class whose sensitivity and specificity head the report.", metavar="CLASS")


def unit_option(shown: str) -> str | None:
    about = "Score each image, each scan by pooling its slices, or each patient by the mean."
    return option(None, about, metavar="|".join(_UNITS), shown=shown)


def check_unit(unit: str | None) -> None:
    if unit not in (None, *_UNITS):
        raise UsageError(f"--unit {unit}: choose {spoken(_UNITS, joiner='or')}.")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    dataset: str | None = dataset_option()
    name: str | None = option(None, "The run's name.", shown="from its settings")
    recipe: RecipeOptions
    splitting: SplitOptions
    seed: int = option(0, "Seeds training alone.", least=0)
    positive: str | None = positive_option()
