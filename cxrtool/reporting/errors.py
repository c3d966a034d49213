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
    row: int
    fold: int  # Counted on through the repeats, from 1.
    label: str
    called: str
    confidence: float

    @property
    def caption(self) -> str:
        called = "rightly" if self.called == self.label else self.called
        return f"{self.label}, called {called} at {self.confidence:.1%}"


def calls(scores: RunScores) -> list[Call]:
    """The most confident first."""
    target, labels = scores.cohort.target, scores.cohort.labels
    every = [
        Call(row, number, target.name(labels[row]), target.name(called), own[called])
        for number, fold in enumerate(scores.folds, 1)
        for row, called, own in zip(fold.rows.tolist(), target.decide(fold.probabilities), fold.probabilities.tolist())
    ]
    return sorted(every, key=lambda call: (-call.confidence, call.row))


def confident_errors(scores: RunScores) -> list[Call]:
    once: dict[int, Call] = {}
    for call in calls(scores):
        if call.called != call.label:
            once.setdefault(call.row, call)
    return list(once.values())[:MOST_LISTED]


def errors_table(section: Section, errors: list[Call]) -> ReportTable:
    samples, best = section.cohort.dataset.samples, section.ranked[0]
    agreeing = np.zeros(len(errors), int)
    for scores in section.ranked:
        rows, _, probabilities = scores.pooled
        made = set(zip(rows.tolist(), map(scores.cohort.target.name, scores.cohort.target.decide(probabilities))))
        agreeing += np.array([(error.row, error.called) in made for error in errors], int)
    table = [
        [
            *(samples["file"][error.row], samples["patient"][error.row], error.label, error.called),
            *(f"{100 * error.confidence:.1f}", f"{number} of {len(section.ranked)}"),
        ]
        for error, number in zip(errors, agreeing)
    ]
    header = ["File", "Patient", "Label", "Called", "Confidence (%)", "Runs that call it so"]
    return ReportTable(header, table, "errors", f"The most confident errors of {best.name}, up to {MOST_LISTED}.")


def examples(scores: RunScores) -> list[Call]:
    """By EXAMPLE_RULE."""
    every, chosen = calls(scores), []
    for name in scores.cohort.classes[:_MOST_EXAMPLE_CLASSES]:
        right = [call for call in every if call.label == name == call.called]
        wrong = [call for call in every if call.label == name != call.called]
        chosen += right[len(right) // 2 :][:1] + wrong[:1]
    return chosen
