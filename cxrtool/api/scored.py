"""The metrics and predictions that runs and evaluations share."""

from abc import abstractmethod
from functools import cached_property

from cxrtool.api.outcome import Outcome
from cxrtool.reporting import long_tables
from cxrtool.reporting.scores import RunScores
from cxrtool.tabular import Sheet

_HEADLINE = ("accuracy", "balanced_accuracy")


class Scored(Outcome):
    @property
    def classes(self) -> list[str]:
        return list(self._scores.cohort.classes)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Pooled over the test images, and named as in the report's metrics.csv."""
        return self._scores.values()

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Each metric's 95% interval."""
        return {name: estimate.interval for name, estimate in self._scores.estimates.items()}

    @cached_property
    def predictions(self) -> Sheet:
        """A row for each test image, as in the report's predictions.csv."""
        header, rows = long_tables.predictions([self._scores])
        return Sheet(header, list(rows))

    @cached_property
    def _headline(self) -> dict[str, float]:
        values = self._scores.values(_HEADLINE)
        return {name: values[name] for name in _HEADLINE}

    @cached_property
    def _scores(self) -> RunScores:
        return self._read_scores()

    @abstractmethod
    def _read_scores(self) -> RunScores: ...
