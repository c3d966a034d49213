"""The options that say how a run is scored on another dataset."""

from dataclasses import dataclass

from cxrtool.options import option


@dataclass(frozen=True)
class Matching:
    map: tuple[str, ...] = option((), "A class of the dataset, and the run's for it.", metavar="OLD=NEW")
    against_rest: str | None = option(
        None, "Score this class of the run against all other classes together.", metavar="CLASS"
    )
    separate_patients: bool = option(False, "Equal ids in the two datasets are different people.")
