"""Runs that share images, classes and folds, and so may be ranked and tested together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from cxrtool.messages import count, listing
from cxrtool.reporting import units
from cxrtool.reporting.measure import Measure, usual_metric
from cxrtool.reporting.options import Question
from cxrtool.reporting.prose import design_in_brief
from cxrtool.reporting.scores import Cohort, RunScores, Scores
from cxrtool.sources.vocabulary import names_negative
from cxrtool.statistics import comparing
from cxrtool.statistics.anova import Anova, anova
from cxrtool.statistics.comparing import Comparison, Contender, Trial
from cxrtool.statistics.intervals import Estimate
from cxrtool.statistics.shortcuts import CONTROL


@dataclass(frozen=True)
class Section:
    cohort: Cohort
    runs_by_image: Sequence[RunScores]
    shortcuts_by_image: Sequence[Scores]
    question: Question = field(default_factory=Question)
    why_no_control: str = ""  # For X-rays whose shortcuts lack the lungs-removed control.

    @property
    def unit(self) -> str:
        """The one that was asked for, if the dataset knows it."""
        record = self.cohort.dataset.record
        is_known = {"image": True, "scan": record.scans, "patient": record.patients}.get(self.question.unit or "")
        return str(self.question.unit) if is_known else self.cohort.natural_unit

    @property
    def listed(self) -> list[RunScores]:
        """As predictions.csv has them: by image, unless a unit was asked for."""
        by_image = {scores.name: scores for scores in self.runs_by_image}
        return self.ranked if self.question.unit else [by_image[scores.name] for scores in self.ranked]

    @cached_property
    def ranked(self) -> list[RunScores]:
        """In the unit that was asked for, the best first."""
        return sorted(map(self.in_unit, self.runs_by_image), key=self._rank)

    @cached_property
    def shortcuts(self) -> list[Scores]:
        return list(map(self.in_unit, self.shortcuts_by_image))

    @property
    def best_shortcut(self) -> Scores:
        return min(self.shortcuts, key=self._rank)

    @property
    def control(self) -> Scores | None:
        return next((scores for scores in self.shortcuts if scores.name == CONTROL), None)

    @property
    def title(self) -> str:
        cohort = self.cohort
        setting = f"trained on {cohort.external.trained_on}" if cohort.external else design_in_brief(cohort.split)
        setting += f", recalibrated on {count(cohort.recalibrated.patients, 'patient')}" if cohort.recalibrated else ""
        return f"{cohort.dataset.name}: {listing(cohort.classes, 4)} ({setting})"

    @cached_property
    def positive(self) -> str:
        """The class that the user named, or else the one most like a disease."""
        classes = self.cohort.classes
        named = [self.question.positive, *(scores.run.positive for scores in self.runs_by_image)]
        sizes = {name: len(self.cohort.rows_by_class[name]) for name in classes}
        tested = [name for name in classes if sizes[name]]
        if self.cohort.target.is_multi_label:
            tested.sort(key=lambda name: -sizes[name])
        diseases = [name for name in tested if not names_negative(name)]
        guesses = [*(name for name in diseases if "covid" in name.lower()), *diseases, *tested]
        return next(name for name in [*named, *guesses] if name in classes)

    @cached_property
    def endpoint(self) -> Measure:
        target = self.cohort.target
        return Measure.named(self.question.metric or usual_metric(target), target, self.positive)

    @property
    def examined(self) -> Sequence[str]:
        """The classes that are judged as diagnostic tests."""
        return self.cohort.classes if self.cohort.target.is_multi_label else [self.positive]

    @cached_property
    def baseline(self) -> RunScores | None:
        """The run that was named, or on another dataset that run's evaluation."""
        wanted = self.question.baseline
        return next((scores for scores in self.ranked if wanted in (scores.name, scores.own_run)), None)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self._compare(self.pairs)

    @property
    def pairs(self) -> list[tuple[RunScores, RunScores]]:
        """Each run against the baseline, or without one every pair, the better run first."""
        if self.baseline:
            return [(scores, self.baseline) for scores in self.ranked if scores is not self.baseline]
        return list(combinations(self.ranked, 2))

    @property
    def winner(self) -> str | None:
        return comparing.winner([scores.name for scores in self.ranked], self.comparisons)

    @cached_property
    def against_shortcuts(self) -> dict[str, Comparison]:
        """A run must beat every shortcut, so each has the comparison that it does worst in, with no adjustment."""

        def standing(comparison: Comparison) -> tuple[bool, float]:
            return comparison.verdict == "better", comparison.lead

        return {
            scores.name: min((self._compare([(scores, shortcut)])[0] for shortcut in self.shortcuts), key=standing)
            for scores in self.ranked
        }

    @cached_property
    def anova(self) -> Anova | None:
        return anova(np.array([scores.by_fold(self.endpoint) for scores in self.ranked]))

    def estimate(self, scores: Scores) -> Estimate:
        return scores.estimates[self.endpoint.key]

    def chance(self, scores: Scores) -> float:
        if scores.label not in self._chances:
            (_, labels, probabilities), endpoint = scores.pooled, self.endpoint
            self._chances[scores.label] = self.cohort.target.by_chance(
                labels, probabilities, endpoint.metric, endpoint.key
            )
        return self._chances[scores.label]

    def over_chance(self, scores: Scores) -> tuple[float, float, float]:
        """How far the endpoint, and the worse and the better end of its interval, are on the good side of chance."""
        estimate, sign = self.estimate(scores), -1 if self.endpoint.spec.lower_is_better else 1
        value, *ends = np.round(sign * (np.array([estimate.value, *estimate.interval]) - self.chance(scores)), 9)
        return value, min(ends), max(ends)

    def in_unit[Kind: Scores](self, scores: Kind) -> Kind:
        return units.in_unit(scores, self.unit)

    def _rank(self, scores: Scores) -> float:
        value = scores.values([self.endpoint.metric])[self.endpoint.key]
        return np.inf if np.isnan(value) else value if self.endpoint.spec.lower_is_better else -value

    def _compare(self, pairs: Sequence[tuple[Scores, Scores]]) -> list[Comparison]:
        contenders = [(self._contenders[first.label], self._contenders[second.label]) for first, second in pairs]
        return comparing.compare(contenders, self.trial)

    @cached_property
    def _chances(self) -> dict[str, float]:
        return {}

    @cached_property
    def _contenders(self) -> dict[str, Contender]:
        every = [*self.ranked, *self.shortcuts]
        return {each.label: Contender(each.name, self.estimate(each), each.by_fold(self.endpoint)) for each in every}

    @cached_property
    def trial(self) -> Trial:
        return Trial.of(
            self.ranked[0].folds,
            self.cohort.patients,
            is_external=bool(self.cohort.external),
            is_share=self.endpoint.spec.is_share,
            lower_is_better=self.endpoint.spec.lower_is_better,
        )
