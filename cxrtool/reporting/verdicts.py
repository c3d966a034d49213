"""A section's answers in words: which run is best, how sure that is, and whether a shortcut explains it."""

import math
from collections.abc import Iterator

from cxrtool.messages import count, listing, spoken
from cxrtool.reporting.prose import p_value
from cxrtool.reporting.scores import RunScores
from cxrtool.reporting.section import Section
from cxrtool.runs.evaluation import Tested
from cxrtool.statistics import shortcuts
from cxrtool.statistics.comparing import POWER, Comparison

_FEW_PATIENTS = 10


def which_is_best(section: Section) -> str:
    best, endpoint = section.ranked[0], section.endpoint
    estimate = section.estimate(best)
    if math.isnan(estimate.value):
        return f"The {endpoint.title} cannot be computed on these images. Choose another endpoint with --metric."
    unit = "" if section.unit == "image" else f" by {section.unit}"
    figure = f"{endpoint.amount(estimate.value)} (95% interval {' to '.join(map(endpoint.amount, estimate.interval))})"
    if len(section.ranked) == 1:
        article = "an" if endpoint.title.startswith(("a", "A", "F1", "F2", "MCC", "NPV")) else "a"
        return f"{best.name} reaches {article} {endpoint.title}{unit} of {figure}."
    most = "lowest" if endpoint.spec.lower_is_better else "highest"
    return f"{best.name} has the {most} {endpoint.title}{unit} of the {len(section.ranked)} runs: {figure}."


def how_sure(section: Section) -> str:
    best, endpoint = section.ranked[0], section.endpoint
    if math.isnan(section.estimate(best).value):
        return ""
    if not section.comparisons:
        chance = endpoint.amount(section.chance(best))
        value, worst, _ = section.over_chance(best)
        standing = "clearly better than" if worst > 0 else "worse than" if value < 0 else "not clearly better than"
        return (
            f"That is {standing} chance, which is {chance}. There is no other run on these images to compare it with."
        )
    return _against_baseline(section, section.baseline) if section.baseline else _among_all(section)


def whether_a_shortcut_explains_it(section: Section) -> str:
    best, strongest, endpoint = section.ranked[0], section.best_shortcut, section.endpoint
    if math.isnan(section.estimate(best).value):
        return ""
    comparison = section.against_shortcuts[best.name]
    opening = (
        f"The strongest shortcut, {shortcuts.DESCRIPTIONS[strongest.name]}, scores "
        f"{endpoint.amount(section.estimate(strongest).value)} with no detail of the lungs"
    )
    value, worst, _ = section.over_chance(strongest)
    is_telling = worst > 0
    opening += "." if is_telling else f", which is {'not clearly' if value > 0 else 'no'} better than chance."
    hardest = f"the {comparison.second.replace('_', ' ')} shortcut, against which it does worst"
    rival = "it" if comparison.second == strongest.name else hardest
    standing = f"{endpoint.gap(abs(comparison.lead))} {'behind' if comparison.lead < 0 else 'ahead of'} {rival}"
    figure = f"{standing} ({_evidence(section, comparison)})"
    if comparison.verdict == "better":
        text = f"No shortcut that was tried explains the whole score. {opening} {best.name} is {figure}."
    elif is_telling:
        text = f"The score may come from how the images were collected. {opening} {best.name} is {figure}."
    else:
        text = (
            f"There is no clear evidence that the run learned more than a shortcut. {opening} {best.name} is {figure}."
        )
    others = [section.against_shortcuts[scores.name] for scores in section.ranked[1:]]
    if not others:
        return text
    ahead = [each.first for each in others if each.verdict == "better"]
    if len(ahead) == len(others):
        return f"{text} Every other run clearly beats the shortcuts."
    verb = "beats" if len(ahead) == 1 else "beat"
    rest = f"Of the other runs, {spoken(ahead, 4)} clearly {verb}" if ahead else "No other run clearly beats"
    return f"{text} {rest} the shortcuts."


def what_the_control_means(section: Section) -> str:
    control, best = section.control, section.ranked[0]
    if control is None:
        return section.why_no_control
    if math.isnan(section.estimate(control).value):
        return ""
    score, chance = map(section.endpoint.amount, (section.estimate(control).value, section.chance(control)))
    opening = f"With the lungs blanked out, a simple model scores {score}, where chance is {chance}."
    _, worst, at_best = section.over_chance(control)
    if section.cohort.external and at_best < 0:
        return f"{opening} That is clearly below chance, so what it learned outside the lungs is reversed here."
    if worst <= 0 and section.cohort.external:
        return f"{opening} So there is no clear sign that what it learned outside the lungs helps here."
    if worst <= 0:
        return f"{opening} So there is no clear sign that the classes differ outside the lungs."
    sentences = [
        opening,
        "So the classes differ outside the lungs, as they do when they differ in hospital, age, posture or equipment.",
        "That much can be scored without seeing any lung disease, and it may not hold at another hospital.",
    ]
    if best.run.recipe and best.run.recipe.input.region == "lungs":
        sentences.append(f"{best.name} sees the lungs alone, but such differences can show inside them too.")
    return " ".join(sentences)


def cautions(section: Section) -> Iterator[str]:
    cohort, own = section.cohort, [scores for scores in section.ranked if not scores.is_variant]
    if outdated := [scores.name for scores in own if scores.run.was]:
        yield f"Outdated: {listing(outdated)}. The dataset or cxrtool's methods changed after training."
    if cohort.target.is_multi_label:
        yield from _rare_findings(section)
    if section.unit == "image" and cohort.natural_unit == "scan":
        yield "Each slice is scored against its scan's label, though a lesion may show in few slices. See --unit scan."
    if cohort.external:
        yield from unmatched(cohort.external.tested, cohort.dataset.name)
        absent = [name for name in cohort.classes if not len(cohort.rows_by_class[name])]
        if absent and not cohort.target.is_multi_label:
            yield f"No test image is of {spoken(absent)}; means are over the other classes."
        if not cohort.dataset.record.patients:
            yield (
                f"{cohort.dataset.name} has no patient ids, so training patients cannot be recognised in it, and the "
                f"intervals treat each {cohort.dataset.record.smallest_unit} as a patient."
            )
    elif cohort.split.by == "image":
        yield (
            f"The split is by {cohort.dataset.record.smallest_unit}, as in the papers. "
            "A patient can be in both training and test, which inflates scores."
        )
    elif warning := cohort.dataset.patient_warning(cohort.classes):
        yield warning
    yield from _below_chance(section)
    if outside := [scores.name for scores in own if scores.run.recipe is None]:
        yield (
            f"The predictions of {spoken(outside, 6)} came from a table. "
            "cxrtool could not check how such a model was trained, or that it never saw its test images."
        )
    if section.comparisons and len(section.ranked[0].folds) == 1:
        yield (
            "With one test set, the comparisons allow for luck in which patients were tested, but not in training. "
            "A run with another seed may rank differently."
        )
    if section.question.baseline and section.comparisons and not section.baseline:
        yield f"The baseline {section.question.baseline} was not tested on these images, so every pair is compared."


def unmatched(tested: Tested, dataset: str) -> Iterator[str]:
    if tested.only_in_run:
        yield f"Not scored, as {dataset} has no finding of that name: {listing(tested.only_in_run, 40)}."
    if tested.only_in_dataset:
        yield (
            f"In {dataset}, but not known to the run: {listing(tested.only_in_dataset, 40)}. "
            "If one has another name there, say so with --map OLD=NEW."
        )


def _rare_findings(section: Section) -> Iterator[str]:
    cohort, patients = section.cohort, {}
    if cohort.split.too_rare and not cohort.external:
        yield f"Too rare to score, and so left out: {listing(cohort.split.too_rare, 40)}."
    for name in cohort.classes:
        own = section.ranked[0].of_class(name)
        patients[name] = min(len(set(cohort.patients[own.rows[side]].tolist())) for side in (own.has, ~own.has))
    if unscored := [name for name, number in patients.items() if not number]:
        yield f"Too rare to score on these test images, and so in no mean: {listing(unscored, 40)}."
    if few := [f"{name} ({number})" for name, number in patients.items() if 0 < number < _FEW_PATIENTS]:
        yield f"These findings rest on few test patients, so their scores are rough: {listing(few, 40)}."


def _among_all(section: Section) -> str:
    best = section.ranked[0]
    own = [each for each in section.comparisons if each.first == best.name]
    tied = [each for each in own if each.verdict != "better"]
    closest = (tied or own)[0]
    lead = f"{section.endpoint.gap(closest.lead)} ahead of {closest.second} ({_evidence(section, closest)})"
    if not tied:
        return f"It is the clear winner: it {'beats every other run, and is' if own[1:] else 'is'} {lead}."
    beaten = [each.second for each in own if each.verdict == "better"]
    sentences = [
        f"There is no clear winner. It is {lead}, which may be due to chance.",
        f"Nor does it clearly beat {spoken([each.second for each in tied[1:]], 3, 'or')}." if tied[1:] else "",
        f"It clearly beats {spoken(beaten, 3)}." if beaten else "",
        _could_have_missed(section, closest),
    ]
    return " ".join(filter(None, sentences))


def _against_baseline(section: Section, baseline: RunScores) -> str:
    def named(verdict: str) -> list[str]:
        return [each.first for each in section.comparisons if each.verdict == verdict]

    first, tied = section.comparisons[0], named("no clear difference")
    side = "behind" if first.lead < 0 else "ahead of"
    evidence = _evidence(section, first)
    sentences = [
        f"{first.first} is {section.endpoint.gap(abs(first.lead))} {side} the baseline, {baseline.name} ({evidence}).",
        f"Clearly better than the baseline: {spoken(named('better'), 4)}." if named("better") else "",
        f"Clearly worse: {spoken(named('worse'), 4)}." if named("worse") else "",
        f"No clear difference: {spoken(tied, 4)}." if tied else "",
        _could_have_missed(section, next(each for each in section.comparisons if each.first in tied)) if tied else "",
    ]
    return " ".join(filter(None, sentences))


def _evidence(section: Section, comparison: Comparison) -> str:
    limits = section.endpoint.limits(*comparison.interval)
    adjusted = f", both adjusted for {count(comparison.family, 'comparison')}" if comparison.family > 1 else ""
    return f"95% interval of the difference {limits}, {p_value(comparison.adjusted_p, 'p')}{adjusted}"


def _below_chance(section: Section) -> Iterator[str]:
    clearly: list[str] = []
    perhaps: list[str] = []
    for scores in section.ranked:
        value, _, best_end = section.over_chance(scores)
        if value < 0:
            amounts = map(section.endpoint.amount, (section.estimate(scores).value, section.chance(scores)))
            (clearly if best_end < 0 else perhaps).append(f"{scores.name} ({' against '.join(amounts)})")
    for runs, meaning in (
        (clearly, "Such a model has learned something that is reversed here, or its classes are mixed up."),
        (perhaps, "That may be bad luck, but it is no better than guessing."),
    ):
        if runs:
            yield f"{spoken(runs, 6)} {'scores' if len(runs) == 1 else 'score'} below chance. {meaning}"


def _could_have_missed(section: Section, comparison: Comparison) -> str:
    return (
        f"This study could have missed a true difference of up to {section.endpoint.gap(comparison.detectable)} "
        f"between {comparison.first} and {comparison.second}; "
        f"it would find a larger one {POWER:.0%} of the time or more."
    )
