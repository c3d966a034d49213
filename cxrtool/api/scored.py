"""The metrics and predictions that runs and evaluations share."""

from abc import abstractmethod
from functools import cached_property

from cxrtool.api.outcome import Outcome
from cxrtool.metrics.registry import of_class
from cxrtool.reporting import long_tables
from cxrtool.reporting.measure import Measure
from cxrtool.reporting.scores import RunScores
from cxrtool.reporting.units import in_unit
from cxrtool.tabular import Sheet

_OF_CLASSES = ("balanced_accuracy", "accuracy")
_OF_FINDINGS = ("auc", "average_precision")


class Scored(Outcome):
    @property
    def classes(self) -> list[str]:
        return list(self._scores.cohort.classes)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Pooled over the test images, or scans if those are labelled, and named as in metrics.csv."""
        return self._in_unit.values()

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Each metric's 95% interval."""
        return {name: estimate.interval for name, estimate in self._in_unit.estimates.items()}

    @cached_property
    def predictions(self) -> Sheet:
        """A row for each test image, as in the report's predictions.csv."""
        header, rows = long_tables.predictions([(self._scores, "image")])
        return Sheet(header, list(rows))

    @cached_property
    def _headline(self) -> dict[str, float]:
        measures = [*self._headline_measures, *map(Measure, _OF_CLASSES)]
        values = self._in_unit.values([measure.metric for measure in measures])
        return {measure.metric: values[measure.key] for measure in measures}

    @property
    def _headline_in_words(self) -> str:
        figures = ", ".join(
            f"{each.title} {each.amount(self._headline[each.metric])}" for each in self._headline_measures
        )
        return figures + (" by scan" if self._scores.cohort.natural_unit == "scan" else "")

    @property
    def _headline_measures(self) -> list[Measure]:
        cohort = self._scores.cohort
        of_classes = ("balanced_accuracy", "auc") if cohort.natural_unit == "scan" else (*_OF_CLASSES, "auc")
        metrics = _OF_FINDINGS if cohort.target.is_multi_label else of_classes
        return [Measure.overall(metric, cohort.target) for metric in metrics]

    @property
    def _by_finding(self) -> Sheet:
        """It is empty where an image has one class."""
        target, metrics = self._scores.cohort.target, _OF_FINDINGS
        values = self._in_unit.values(metrics) if target.is_multi_label else {}
        rows = [[name, *(values[of_class(metric, name)] for metric in metrics)] for name in target.classes if values]
        return Sheet(["Finding", "AUC", "Average precision"], rows)

    @cached_property
    def _in_unit(self) -> RunScores:
        return in_unit(self._scores, self._scores.cohort.natural_unit)

    @cached_property
    def _scores(self) -> RunScores:
        return self._read_scores()

    @abstractmethod
    def _read_scores(self) -> RunScores: ...
