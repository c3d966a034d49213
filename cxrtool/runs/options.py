"""The options that decide a run."""

from dataclasses import dataclass

from cxrtool.options import option
from cxrtool.splitting.options import SplitOptions
from cxrtool.training.options import RecipeOptions


def dataset_option() -> str | None:
    return option(None, "May be left out when there is one.", metavar="NAME")


def positive_option() -> str | None:
    return option(None, "The class whose sensitivity and specificity head the report.", metavar="CLASS")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    dataset: str | None = dataset_option()
    name: str | None = option(None, "The run's name.", shown="from its settings")
    recipe: RecipeOptions
    splitting: SplitOptions
    seed: int = option(0, "Seeds training alone.", least=0)
    positive: str | None = positive_option()
