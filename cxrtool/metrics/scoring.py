"""The table of metrics, applied."""

from collections.abc import Callable, Sequence
from functools import cache
from pkgutil import resolve_name

import numpy as np

from cxrtool.metrics.outcomes import Outcomes
from cxrtool.metrics.registry import METRICS, of_class, overall_name


def metric_values(outcomes: Outcomes, only: Sequence[str] | None = None) -> dict[str, np.ndarray]:
    """The overall values first, then each class's. A value that the images do not define is NaN."""
    overall, by_class = {}, {}
    with np.errstate(invalid="ignore", divide="ignore"):
        for metric in only or METRICS:
            spec = METRICS[metric]
            by_class[metric] = _function(spec.by_class)(outcomes)
            if spec.overall and not outcomes.calls.is_multi_label:
                overall[overall_name(metric)] = _function(spec.overall)(outcomes)
            else:
                overall[overall_name(metric)] = outcomes.mean_over_classes(by_class[metric])
    if outcomes.calls.is_multi_label and "auc" in by_class:
        overall["auc"] = overall[overall_name("auc")]  # The headline of such a run, under its short name too.
    return overall | {
        of_class(metric, name): values[:, label]
        for label, name in enumerate(outcomes.calls.classes)
        for metric, values in by_class.items()
    }


@cache
def _function(name: str) -> Callable[[Outcomes], np.ndarray]:
    return resolve_name(f"cxrtool.metrics.{name}")
