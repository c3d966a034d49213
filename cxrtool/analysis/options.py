"""The options that say how a run is scored on another dataset."""

from dataclasses import dataclass

from cxrtool.options import option


@dataclass(frozen=True)
class Matching:
    map: tuple[str, ...] = option(
        (),
        "Say that the dataset's class OLD is the run's class NEW. Repeat the option for each such class.",
        metavar="OLD=NEW",
    )
    against_rest: str | None = option(
        None, "Test only whether the run tells this class from all the others together.", metavar="CLASS"
    )
    separate_patients: bool = option(False, "Treat equal patient ids in the two datasets as different people.")
