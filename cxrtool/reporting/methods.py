"""A section's methods, as paragraphs that can be pasted into a paper."""

from collections.abc import Iterator

import numpy as np

from cxrtool.imaging.formats import LUNG_WINDOW
from cxrtool.messages import count, spoken
from cxrtool.reporting import model_prose
from cxrtool.reporting.flow import excluded_at_ingest, outside_the_study
from cxrtool.reporting.scores import Cohort
from cxrtool.reporting.section import Section
from cxrtool.statistics.comparing import SHARED_TRAINING
from cxrtool.statistics.intervals import REPLICATES
from cxrtool.statistics.pooling import usual
from cxrtool.target import SingleLabel


def paragraphs(section: Section, threshold_sentence: str) -> dict[str, str]:
    """By their headings."""
    cohort, own = section.cohort, [scores for scores in section.ranked if not scores.is_variant]
    found = {
        "Data": " ".join([included(cohort), excluded(cohort), *cohort.dataset.record.decisions]),
        "Preprocessing": preprocessing(cohort),
        "Partitions": f"{partitions(cohort)} {disjointness(cohort)}",
        "Models": model_prose.models(section.ranked),
        "Training": model_prose.training(own),
        "Statistical analysis": " ".join(filter(None, [endpoints(section), threshold_sentence, uncertainty(section)])),
        "Shortcut baselines": shortcuts(section),
        "Software": model_prose.software(own),
    }
    return {heading: text for heading, text in found.items() if text}


def included(cohort: Cohort) -> str:
    dataset, rows = cohort.dataset, cohort.rows
    ids = np.array(dataset.samples["patient"])[rows]
    classes = spoken([f"{len(own):,} {name}" for name, own in cohort.rows_by_class.items()])
    scans = f", the slices of {count(len(np.unique(dataset.scans[rows])), 'scan')}," if dataset.record.scans else ""
    text = f"We used {count(len(rows), 'image')}{scans} of the dataset {dataset.name}: {classes}."
    if cohort.target.is_multi_label:
        text += " An image could have several findings."
        if ignored := int((~cohort.target.is_known(cohort.labels[rows])).sum()):
            text += f" We ignored {count(ignored, 'label')} of single findings, in training and in every metric."
    patients, without = count(len(set(ids.tolist()) - {""}), "patient"), int(np.sum(ids == ""))
    if without == len(rows):
        return f"{text} No patient ids were available."
    if without:
        return f"{text} Of these, {len(rows) - without:,} came from {patients}, and {without:,} had no patient id."
    return f"{text} They came from {patients}."


def excluded(cohort: Cohort) -> str:
    reasons = excluded_at_ingest(cohort.dataset.record) | outside_the_study(cohort)
    if not reasons:
        return "No file was excluded."
    if len(reasons) == 1:
        return "".join(f"We excluded {count(number, 'file')} {why}." for why, number in reasons.items())
    return (
        f"We excluded {count(sum(reasons.values()), 'file')}: {spoken([f'{n:,} {why}' for why, n in reasons.items()])}."
    )


def preprocessing(cohort: Cohort) -> str:
    dataset, window = cohort.dataset, cohort.dataset.record.window
    sentences = [
        f"Images were converted to grayscale and stretched to {dataset.size} × {dataset.size} pixels by "
        "area averaging, "
        "without padding."
    ]
    if dataset.has_ct_slices and window:
        kind = "a lung window" if window == LUNG_WINDOW else "a window"
        sentences.append(
            f"CT slices were shown in {kind} with a centre of {window[0]:g} and a width of {window[1]:g} HU."
        )
    elif dataset.has_ct_slices:
        sentences.append("CT slices were shown in the window that each file stated.")
    return " ".join([*sentences, *dataset.record.cautions])


def partitions(cohort: Cohort) -> str:
    split, names = cohort.split, cohort.split.fold_names
    if external := cohort.external:
        mapped = [f"{old} as {new}" for old, new in external.tested.map.items() if old != new]
        sentences = [
            f"These images served only as an external test of models trained on {external.trained_on}.",
            "The probabilities of the models from all its folds were averaged."
            if len(names) * split.repeats > 1
            else "",
            f"We counted {spoken(mapped)}." if mapped else "",
            f"The probabilities of all classes other than {cohort.classes[0]} were added."
            if cohort.target == SingleLabel.against_rest(cohort.classes[0]) and cohort.classes != split.classes
            else "",
            _recalibration(cohort),
        ]
        return " ".join(filter(None, sentences))
    repeated = f", repeated {split.repeats} times with other shuffles" if split.repeats > 1 else ""
    if split.by == "given":
        return f"Models were tested on the dataset's own {names[0]} set, and trained on the other images."
    if not split.is_drawn:
        return f"Each {split.by.removeprefix('column=')} ({spoken(names)}) was held out in turn as the test set."
    if split.holdout:
        return (
            f"A random {split.holdout:.0%} of the images, stratified by {cohort.target.noun}, "
            f"was held out for testing{repeated}."
        )
    how = "on folds that we supplied" if split.is_users else f"stratified by {cohort.target.noun}"
    return f"Models were assessed by {len(names)}-fold cross-validation, {how}{repeated}."


def disjointness(cohort: Cohort) -> str:
    if external := cohort.external:
        if not external.tested.near_duplicates and not external.tested.same_patient:
            return "We found no near-duplicate of a training image, and no image with the id of a training patient."
        return (
            f"We left out {count(external.tested.near_duplicates, 'near-duplicate')} of training images, and "
            f"{count(external.tested.same_patient, 'further image')} of their patients or of training patients."
        )
    if cohort.split.by == "image":
        return (
            f"The partitions were drawn by {cohort.dataset.record.smallest_unit}, "
            "so one patient could be in both training and test data."
        )
    ids = np.array(cohort.dataset.samples["patient"])[cohort.rows]
    copies = "" if cohort.split.by == "patient" else " Near-duplicate images were always kept on the same side."
    if not any(ids):
        return f"Without patient ids, one patient could be in both training and test data.{copies}"
    known = "" if all(ids) else " with a known id"
    return f"No patient{known} was in both the training and the test part of any fold.{copies}"


def endpoints(section: Section) -> str:
    endpoint = section.endpoint
    has_findings = section.cohort.target.is_multi_label
    if has_findings:
        meaning = " over the findings" if endpoint.over_findings else ""
    elif endpoint.key == "balanced_accuracy":
        meaning = ", the mean of the classes' sensitivities"
    else:
        meaning = ", averaged over each class against the rest" if endpoint.key.startswith("macro_") else ""
    sentences = [
        f"The primary endpoint was the {endpoint.title}{meaning}, computed on the pooled test predictions.",
        _pooling(section),
        f"Each patient was scored by the mean of their {section.cohort.natural_unit}s' probabilities, once for each "
        f"{'set of findings' if has_findings else 'class'} that they had."
        if section.unit == "patient"
        else "",
        f"For {'each finding' if has_findings else section.positive} against the rest, we report sensitivity, "
        "specificity and predictive values, and calibration by its slope, its intercept and the Brier score.",
    ]
    return " ".join(filter(None, sentences))


def uncertainty(section: Section) -> str:
    return " ".join(_uncertainty(section))


def shortcuts(section: Section) -> str:
    control = (
        " A fourth, the lungs-removed control, was logistic regression on frozen EfficientNet-B0 features of each "
        "image with its lungs blanked."
    )
    return (
        "To see what could be scored without the lungs, we fitted three baselines on the same training data: boosted "
        "trees on the image's border, logistic regression on an 8 × 8 thumbnail, and a random forest on file "
        f"properties (width, height, size and format).{control if section.control else ''} "
        "A model was said to beat them only if it was significantly better than each."
    )


def _pooling(section: Section) -> str:
    if section.unit == "image" or "scan" not in (section.unit, section.cohort.natural_unit):
        return ""
    fitted = [
        f"{scores.name}, {spoken([f'{share:.0%}' for share in shares], joiner='or')}"
        for scores in section.runs_by_image
        if (shares := sorted({vote.pooling.share for fold in scores.folds for vote in fold.votes}))
    ]
    sentences = [
        "A scan's score for a class was the mean log-odds of the slices that spoke most for it.",
        f"Their share was chosen within each training fold ({'; '.join(fitted)})." if fitted else "",
        f"For the shortcuts, and any run without such a choice, it was {usual(section.cohort.target).share:.0%}.",
    ]
    return " ".join(filter(None, sentences))


def _recalibration(cohort: Cohort) -> str:
    if not cohort.recalibrated:
        return ""
    fitted = " and one offset for each finding" if cohort.target.is_multi_label else ", and an offset for each class,"
    return (
        f"A further {count(cohort.recalibrated.images, 'image')}, of {cohort.recalibrated.patients:,} patients "
        "drawn at random with every class among them, served only to recalibrate each model and each shortcut: one "
        f"scale{fitted} were fitted to its log-probabilities by Platt's method."
    )


def _uncertainty(section: Section) -> Iterator[str]:
    record = section.cohort.dataset.record
    drawn = "patients" if record.patients else f"{record.smallest_unit}s"
    yield (
        f"The 95% confidence intervals come from {REPLICATES:,} bootstrap samples of {drawn}; "
        "where every sample scored "
        "0% or 100%, they are Clopper-Pearson intervals."
    )
    if section.cohort.external:
        yield "Differences were tested by a paired t-test, with the variance of the same bootstrap."
    elif len(section.ranked[0].folds) == 1:
        yield (
            f"Differences were tested by a paired t-test, with {SHARED_TRAINING} times the variance of the same "
            "bootstrap to allow for the training sample."
        )
    else:
        yield (
            "Differences were tested by a paired t-test with Satterthwaite's degrees of freedom. "
            "Its variance was that of the same "
            "bootstrap plus any further variance between folds, "
            f"multiplied by {SHARED_TRAINING} because folds share training data."
        )
    if (family := len(section.comparisons)) > 1:
        against = f"with {section.baseline.name}" if section.baseline else "between models"
        yield f"The p-values and intervals of the {family} comparisons {against} were adjusted by Bonferroni's method."
    yield "A two-sided p below 0.05 counted as significant."
