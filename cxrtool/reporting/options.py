"""The options that say what a report asks."""

from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.metrics.registry import METRICS
from cxrtool.options import option
from cxrtool.runs.options import check_unit, positive_option, unit_option


@dataclass(frozen=True)
class Question:
    metric: str | None = option(
        None,
        f"The score by which runs are ranked and tested. It is one of {', '.join(METRICS)}. "
        "For one class's score, write it as in auc[CLASS].",
        metavar="NAME",
        shown="balanced_accuracy, or auc where an image has several findings",
    )
    unit: str | None = unit_option("image, or scan where the labels are of scans")
    baseline: str | None = option(None, "Test each run against this run only.", metavar="RUN", shown="test every pair")
    positive: str | None = positive_option()
    sensitivity: float | None = option(
        None,
        "Also report the results at a threshold that aims at this sensitivity, such as 0.9.",
        metavar="SHARE",
    )

    def __post_init__(self) -> None:
        check_unit(self.unit)
        if self.sensitivity is not None and not 0 < self.sensitivity <= 1:
            raise UsageError(f"--sensitivity {self.sensitivity:g}: give a share above 0 and at most 1, such as 0.9.")
