"""Runs that share samples, classes and folds, and so may be ranked and tested together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cxrtool.evaluation import shortcuts, significance
from cxrtool.evaluation.significance import Anova, Contender, Pair
from cxrtool.messages import listing
from cxrtool.report.prose import p_value, percent, with_interval
from cxrtool.report.result import Result, Samples

_NEGATIVE = re.compile(r"(?<![a-z])(no|non|not)(?![a-z])|noncovid|normal|healthy|clear|neg|other|control|^n$|^0$")


@dataclass(frozen=True)
class Section:
    samples: Samples
    results: Sequence[Result]
    shortcuts: Sequence[Result]
    asked_positive: str | None = None

    @cached_property
    def ranked(self) -> list[Result]:
        return sorted(self.results, key=_falling_score)

    @cached_property
    def best_shortcut(self) -> Result:
        return min(self.shortcuts, key=_falling_score)

    @property
    def title(self) -> str:
        samples = self.samples
        setting = f"trained on {samples.external['trained_on']}" if samples.external else self.design
        return f"{samples.dataset.name}: {listing(samples.classes, 4)} ({setting})"

    @property
    def design(self) -> str:
        split = self.samples.split
        parts = [
            f"{split['holdout']:.0%} hold-out" if split["holdout"] else f"{len(split['fold_names'])} folds",
            "grouped" if split["by"] == "grouped" else f"by {split['by']}",
            f"{split['repeats']} repeats" if split["repeats"] > 1 else "",
            f"split seed {split['seed']}" if split["seed"] else "",
        ]
        return ", ".join(filter(None, parts))

    @cached_property
    def positive(self) -> str:
        """The class that the user named, or else the one most like a disease."""
        classes = self.samples.classes
        named = [self.asked_positive, *(result.run["positive"] for result in self.ranked)]
        diseases = [name for name in classes if not _NEGATIVE.search(name.lower())]
        guesses = [*(name for name in diseases if "covid" in name.lower()), *diseases, *classes]
        return next(name for name in [*named, *guesses] if name in classes)

    @cached_property
    def pairs(self) -> list[Pair]:
        return significance.all_pairs([_contender(result) for result in self.ranked], self.samples.test_to_train)

    @property
    def winner(self) -> str | None:
        return significance.winner(self.pairs)

    @cached_property
    def against_shortcut(self) -> dict[str, Pair]:
        """A run must beat every shortcut, so each has the comparison that it does worst in."""
        worst = {}
        for result in self.ranked:
            pairs = [
                significance.compare([(_contender(result), _contender(shortcut))], self.samples.test_to_train)[0]
                for shortcut in self.shortcuts
            ]
            worst[result.name] = min(pairs, key=lambda pair: (pair.first_wins, pair.difference.value))
        return worst

    @cached_property
    def anova(self) -> Anova | None:
        return significance.anova(np.array([result.fold_scores for result in self.ranked]))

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
        outdated = [result.name for result in self.ranked if "was" in result.run and not result.variant]
        found = [f"Outdated: {listing(outdated)}. The dataset was ingested again, and changed, after training."]
        return [*(found if outdated else []), *self._cautions_on_samples()]

    def _cautions_on_samples(self) -> list[str]:
        samples = self.samples
        if samples.external:
            absent = [name for at, name in enumerate(samples.classes) if at not in samples.labels]
            return [f"No test image is of {listing(absent)}; means are over the other classes."] if absent else []
        if samples.split["by"] == "image":
            return [
                "The split is by image, as in the papers. A patient can be in both training and test, "
                "which inflates scores."
            ]
        return [samples.dataset.patient_warning] if samples.dataset.patient_warning else []


def _falling_score(result: Result) -> float:
    return -result.estimates["balanced_accuracy"].value


def _contender(result: Result) -> Contender:
    return Contender(result.name, result.estimates["balanced_accuracy"], result.fold_scores)
