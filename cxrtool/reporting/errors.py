"""The images worth a second look: the most confident errors, and the examples that heat maps are drawn for."""

from dataclasses import dataclass

import numpy as np

from cxrtool.reporting.scores import RunScores
from cxrtool.reporting.section import Section
from cxrtool.reporting.table import ReportTable

MOST_LISTED = 50
_MOST_EXAMPLE_CLASSES = 6
EXAMPLE_RULE = (
    "For each class, the correct call of median confidence and the most confident error are shown; "
    "none was picked by eye."
)


@dataclass(frozen=True)
class Call:
    row: int  # For a scan, its slice that mattered most.
    fold: int  # Counted on through the repeats, from 1.
    label: str
    called: str
    confidence: float
    about: int  # The class that was called, or the finding that was judged.

    @property
    def caption(self) -> str:
        called = "rightly" if self.called == self.label else self.called
        return f"{self.label}, called {called} at {self.confidence:.1%}"


class _Calls:
    """A run's calls, the most confident first: one for each image, or for each of its findings that is known."""

    def __init__(self, scores: RunScores) -> None:
        (rows, labels, probabilities), self._target = scores.pooled, scores.cohort.target
        is_called, has = self._target.has(self._target.decide(probabilities)), self._target.has(labels)
        places, about = np.nonzero(self._target.is_known(labels) if self._target.is_multi_label else is_called)
        confidence = np.where(is_called, probabilities, 1 - probabilities)[places, about]
        order = np.lexsort((rows[places], -confidence))
        self._places, self.about, self._confidence = places[order], about[order], confidence[order]
        self._has, self.is_called = has[self._places, self.about], is_called[self._places, self.about]
        self.rows, self.is_wrong, self._labels = rows[self._places], self._has != self.is_called, labels
        self._folds = np.concatenate([np.full(len(fold.rows), at) for at, fold in enumerate(scores.folds, 1)])
        self._shown = [own[0] for fold in scores.folds for own in fold.members or fold.rows[:, None]]

    def of_class(self, label: int) -> np.ndarray:
        """Which are the calls on the images of that class."""
        if self._target.is_multi_label:
            return self._has & (self.about == label)
        return self._labels[self._places] == label

    def __getitem__(self, at: int) -> Call:
        place, about, target = self._places[at], int(self.about[at]), self._target
        label, called = target.name(self._labels[place]), target.classes[about]
        if target.is_multi_label:
            label, called = (called if is_there else f"no {called}" for is_there in (self._has[at], self.is_called[at]))
        return Call(int(self._shown[place]), int(self._folds[place]), label, called, float(self._confidence[at]), about)


def confident_errors(section: Section) -> tuple[list[Call], ReportTable]:
    """Those of the best run, each image once."""
    samples, every = section.cohort.dataset.samples, list(map(_Calls, section.ranked))
    best, wrong = every[0], np.flatnonzero(every[0].is_wrong)
    errors, table = [], []
    for at in wrong[np.sort(np.unique(best.rows[wrong], return_index=True)[1])[:MOST_LISTED]].tolist():
        errors.append(error := best[at])
        agreeing = sum(
            bool((each.is_wrong & (each.rows == best.rows[at]) & (each.about == error.about)).any()) for each in every
        )
        table.append(
            [
                *(samples["file"][error.row], samples["patient"][error.row], error.label, error.called),
                *(f"{100 * error.confidence:.1f}", f"{agreeing} of {len(every)}"),
            ]
        )
    header = ["File", "Patient", "Label", "Called", "Confidence (%)", "Runs with the same error"]
    caption = f"The most confident errors of {section.ranked[0].name}, up to {MOST_LISTED}."
    return errors, ReportTable(header, table, "errors", caption)


def examples(scores: RunScores) -> list[Call]:
    """By EXAMPLE_RULE."""
    every, chosen = _Calls(scores), []
    for label in range(min(len(scores.cohort.classes), _MOST_EXAMPLE_CLASSES)):
        right, wrong = (
            np.flatnonzero(every.of_class(label) & side).tolist() for side in (~every.is_wrong, every.is_wrong)
        )
        chosen += right[len(right) // 2 :][:1] + wrong[:1]
    return [every[at] for at in chosen]
