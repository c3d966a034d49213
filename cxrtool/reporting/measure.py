"""One value of a metric, and the one form in which it is always shown."""

import math
import re
from dataclasses import dataclass

from cxrtool.errors import UsageError
from cxrtool.metrics.registry import METRICS, MetricSpec, of_class, overall_name
from cxrtool.sources.selection import find_class
from cxrtool.statistics.intervals import Estimate
from cxrtool.target import Target

_OTHER_NAMES = {"ppv": "precision", "recall": "sensitivity", "auroc": "auc", "roc_auc": "auc"}
_OTHER_NAMES |= dict.fromkeys(("ap", "auprc", "map"), "average_precision")
_MOST_DIGITS = 6


@dataclass(frozen=True)
class Measure:
    metric: str
    of: str | None = None  # A class, against the rest.
    over_findings: bool = False  # It is their mean.

    @classmethod
    def overall(cls, metric: str, target: Target) -> Measure:
        return cls(metric, over_findings=target.is_multi_label)

    @classmethod
    def named(cls, text: str, target: Target, positive: str) -> Measure:
        given, _, bracketed = text.strip().partition("[")
        given = re.sub(r"[ -]", "_", given.lower())
        metric = _OTHER_NAMES.get(given, given).removeprefix("macro_")
        if metric not in METRICS:
            raise UsageError(f"--metric {text}: choose {', '.join(METRICS)}, or one class's, as in auc[{positive}].")
        if bracketed:
            return cls(metric, find_class(bracketed.removesuffix("]"), target.classes, "--metric's class"))
        if METRICS[metric].is_of_positive and not given.startswith("macro_") and not target.is_multi_label:
            return cls(metric, positive)
        return cls.overall(metric, target)

    @property
    def spec(self) -> MetricSpec:
        return METRICS[self.metric]

    @property
    def key(self) -> str:
        """Its name among a run's metrics."""
        return of_class(self.metric, self.of) if self.of else overall_name(self.metric)

    @property
    def name(self) -> str:
        """As --metric takes it."""
        return self.key if self.of or self.spec.is_of_positive else self.metric

    @property
    def title(self) -> str:
        if self.of:
            return f"{self.spec.title} for {self.of}"
        return f"mean {self.spec.title}" if self.spec.is_of_positive or self.over_findings else self.spec.title

    @property
    def heading(self) -> str:
        return capitalised(self.title) + (" (%)" if self.spec.is_share else "")

    @property
    def scale(self) -> int:
        return 100 if self.spec.is_share else 1

    def number(self, value: float) -> str:
        """Without its unit, for a cell under `heading`."""
        return "n/a" if math.isnan(value) else f"{self.scale * value:z.{self._digits}f}"

    def cell(self, estimate: Estimate) -> str:
        if math.isnan(estimate.value):
            return "n/a"
        return f"{self.number(estimate.value)} ({' to '.join(map(self.number, estimate.interval))})"

    def amount(self, value: float) -> str:
        return self.number(value) + ("%" if self.spec.is_share and not math.isnan(value) else "")

    def gap(self, value: float) -> str:
        return self.number(value) + (" points" if self.spec.is_share else "")

    def limits(self, low: float, high: float) -> str:
        """Of a difference. A limit keeps as many digits as it takes to show on which side of zero it lies."""

        def limit(value: float) -> str:
            texts = (f"{self.scale * value:.{digits}f}" for digits in range(self._digits, _MOST_DIGITS))
            return next((text for text in texts if float(text)), self.number(value))

        return "n/a" if math.isnan(low) else f"{limit(low)} to {limit(high)}"

    @property
    def _digits(self) -> int:
        return 1 if self.spec.is_share else 3


BALANCED_ACCURACY = Measure("balanced_accuracy")


def usual_metric(target: Target) -> str:
    return "auc" if target.is_multi_label else "balanced_accuracy"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
