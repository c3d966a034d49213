"""Runs that share images, classes and folds, and so may be ranked and tested together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cxrtool.messages import listing
from cxrtool.reporting.prose import design_in_brief, p_value, percent, with_interval
from cxrtool.reporting.scores import Cohort, RunScores, Scores
from cxrtool.statistics import shortcuts, significance
from cxrtool.statistics.significance import Anova, Contender, Pair

_NEGATIVE = re.compile(r"(?<![a-z])(no|non|not)(?![a-z])|noncovid|normal|healthy|clear|neg|other|control|^n$|^0$")


@dataclass(frozen=True)
class Section:
    cohort: Cohort
    runs: Sequence[RunScores]
    shortcuts: Sequence[Scores]
    asked_positive: str | None = None

    @cached_property
    def ranked(self) -> list[RunScores]:
        return sorted(self.runs, key=_falling_score)

    @cached_property
    def best_shortcut(self) -> Scores:
        return min(self.shortcuts, key=_falling_score)

    @property
    def title(self) -> str:
        cohort = self.cohort
        setting = f"trained on {cohort.external.trained_on}" if cohort.external else design_in_brief(cohort.split)
        return f"{cohort.dataset.name}: {listing(cohort.classes, 4)} ({setting})"

    @cached_property
    def positive(self) -> str:
        """The class that the user named, or else the one most like a disease."""
        classes = self.cohort.classes
        named = [self.asked_positive, *(result.run.positive for result in self.ranked)]
        diseases = [name for name in classes if not _NEGATIVE.search(name.lower())]
        guesses = [*(name for name in diseases if "covid" in name.lower()), *diseases, *classes]
        return next(name for name in [*named, *guesses] if name in classes)

    @cached_property
    def pairs(self) -> list[Pair]:
        return significance.all_pairs([_contender(result) for result in self.ranked], self.cohort.test_to_train)

    @property
    def winner(self) -> str | None:
        return significance.winner(self.pairs)

    @cached_property
    def against_shortcut(self) -> dict[str, Pair]:
        """A run must beat every shortcut, so each has the comparison that it does worst in."""
        worst = {}
        for result in self.ranked:
            pairs = [
                significance.compare([(_contender(result), _contender(shortcut))], self.cohort.test_to_train)[0]
                for shortcut in self.shortcuts
            ]
            worst[result.name] = min(pairs, key=lambda pair: (pair.first_wins, pair.difference.value))
        return worst

    @cached_property
    def anova(self) -> Anova | None:
        return significance.anova(np.array([result.by_fold for result in self.ranked]))

    def verdict(self) -> str:
        best = self.ranked[0]
        score = best.estimates["balanced_accuracy"]
        figure = f"{percent(score.value)} (95% interval {' to '.join(map(percent, score.interval))})"
        if not self.pairs:
            return f"{best.name} reaches a balanced accuracy of {figure}. There is no other run on these folds."
        own = [pair for pair in self.pairs if pair.first == best.name]
        lead = f"{with_interval(own[0].difference)} points above {own[0].second}"
        opening = f"{best.name} has the highest balanced accuracy, {figure}, {lead}."
        if self.winner:
            p = p_value(max(pair.adjusted_p for pair in own))
            return f"{opening} That is more than noise: it beats every other run (adjusted p at most {p})."
        tied = [pair for pair in own if not pair.first_wins]
        return (
            f"{opening} There is no clear winner: its lead over {listing((pair.second for pair in tied), 4)} is within "
            f"noise (adjusted p {'=' if len(tied) == 1 else 'at least'} "
            f"{p_value(min(pair.adjusted_p for pair in tied))})."
        )

    def shortcut_verdict(self) -> str:
        best = self.best_shortcut
        score = percent(best.estimates["balanced_accuracy"].value)
        opening = (
            f"The strongest shortcut, {shortcuts.DESCRIPTIONS[best.name]}, scores {score} with no detail of the lungs."
        )
        behind = [name for name, pair in self.against_shortcut.items() if not pair.first_wins]
        if not behind:
            return f"{opening} Every run clearly beats the shortcuts."
        claim = (
            "does not clearly beat the shortcuts, so its score"
            if len(behind) == 1
            else "do not clearly beat the shortcuts, so their scores"
        )
        return f"{opening} {listing(behind, 6)} {claim} may come from how the images were collected."

    def cautions(self) -> list[str]:
        outdated = [result.name for result in self.ranked if result.run.was and not result.is_variant]
        found = [f"Outdated: {listing(outdated)}. The dataset or cxrtool's methods changed after training."]
        return [*(found if outdated else []), *self._cautions_on_cohort()]

    def _cautions_on_cohort(self) -> list[str]:
        cohort = self.cohort
        if cohort.external:
            absent = [name for at, name in enumerate(cohort.classes) if at not in cohort.labels]
            return [f"No test image is of {listing(absent)}; means are over the other classes."] if absent else []
        if cohort.split.by == "image":
            return [
                "The split is by image, as in the papers. A patient can be in both training and test, "
                "which inflates scores."
            ]
        return [cohort.dataset.patient_warning] if cohort.dataset.patient_warning else []


def _falling_score(result: Scores) -> float:
    return -result.estimates["balanced_accuracy"].value


def _contender(result: Scores) -> Contender:
    return Contender(result.name, result.estimates["balanced_accuracy"], result.by_fold)
