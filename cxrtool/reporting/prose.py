"""Records in words."""

import math
from collections import Counter
from collections.abc import Sequence

from cxrtool.messages import count, listing
from cxrtool.reporting.scores import Cohort, RunScores
from cxrtool.runs.run import RunRecord
from cxrtool.settings import show
from cxrtool.sources.accounting import LEFT_OUT
from cxrtool.splitting.split import SplitRecord
from cxrtool.statistics.intervals import REPLICATES, Estimate
from cxrtool.store.dataset_record import DatasetRecord


def percent(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.1%}"


def with_interval(estimate: Estimate, form: str = ".1f", scale: float = 100) -> str:
    value, low, high = (format(scale * number, form) for number in (estimate.value, *estimate.interval))
    return "n/a" if math.isnan(estimate.value) else f"{value} ({low} to {high})"


def p_value(p: float) -> str:
    return f"{p:.1e}" if p < 0.001 else f"{p:.3f}"


def design_in_brief(split: SplitRecord) -> str:
    parts = [
        f"{split.holdout:.0%} hold-out" if split.holdout else f"{len(split.fold_names)} folds",
        "grouped" if split.by == "grouped" else f"by {split.by}",
        f"{split.repeats} repeats" if split.repeats > 1 else "",
        f"split seed {split.seed}" if split.seed else "",
    ]
    return ", ".join(filter(None, parts))


def split_in_words(split: SplitRecord, dataset: DatasetRecord) -> str:
    by, names = split.by, split.fold_names
    shape = f"a stratified hold-out of {split.holdout:.0%}" if split.holdout else f"{len(names)} stratified folds"
    shape += f", repeated {split.repeats} times" if split.repeats > 1 else ""
    if by == "image":
        return f"{shape}, split by image, so a patient can be in both training and test"
    if by == "given":
        shape = f"the dataset's own {names[0]} set"
    elif by not in ("grouped", "patient"):
        shape = f"each {by.removeprefix('column=')} held out in turn ({listing(names)})"
    copies = "" if by == "patient" else "; near-duplicates stay together"
    if not dataset.patients:
        return f"{shape}; with no patient ids, the split is by image{copies}"
    known = " where one is known" if any(dataset.counts[name].unknown for name in split.classes) else ""
    return f"{shape}, grouped by patient{known}{copies}"


def methods(cohort: Cohort, results: Sequence[RunScores]) -> str:
    """A paragraph for a paper."""
    sentences = [_data(cohort)]
    if external := cohort.external:
        sentences.append(
            f"Models were trained on {external.trained_on}, and their folds' probabilities were averaged. "
            f"{count(external.tested.near_duplicates, 'near-duplicate')} of training images and "
            f"{count(external.tested.same_patient, 'further image')} of their patients or of training patients "
            "were left out."
        )
    else:
        split = split_in_words(cohort.split, cohort.dataset.record)
        sentences.append(
            f"The split was {split} (split seed {cohort.split.seed}). "
            "Normalisation and every other fitted choice used the training fold alone."
        )
    own = [result for result in results if not result.is_variant]
    sentences += [_model(result.run, result.protocol) for result in own[:5]]
    if len(own) > 5:
        sentences.append(f"The settings of the other {len(own) - 5} runs are in runs.json.")
    test = (
        "the Nadeau-Bengio corrected t-test over folds" if len(results[0].folds) > 1 else "a paired patient bootstrap"
    )
    versions = sorted(
        {
            f"{name} {version}"
            for result in results
            for fold in result.training
            for name, version in fold.versions.items()
        },
        key=str.lower,
    )
    sentences.append(
        f"Metrics were pooled over test images, with 95% intervals from {REPLICATES:,} bootstrap draws of patients "
        "(Clopper-Pearson bounds where every draw scored 0% or 100%). "
        f"Balanced accuracies were compared by {test}, with Holm's adjustment. Software: {', '.join(versions)}."
    )
    return " ".join(sentences)


def _data(cohort: Cohort) -> str:
    dataset, record = cohort.dataset, cohort.dataset.record
    counts = Counter(cohort.labels[cohort.labels >= 0].tolist())
    patients = {patient for patient, label in zip(dataset.samples["patient"], cohort.labels) if patient and label >= 0}
    classes = ", ".join(f"{counts[at]:,} {name}" for at, name in enumerate(cohort.classes))
    kinds = Counter(LEFT_OUT[each.kind] for each in record.left_out)
    kinds.update(
        {"table rows filtered out": record.filtered_rows, "beyond the limit per class": record.beyond_per_class}
    )
    kinds["of other classes"] = sum(each.files for each in record.label_map if each.went_to is None)
    excluded = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)
    sentences = [
        f"We used {count(counts.total(), 'image')} of {dataset.name} ({classes}) from "
        f"{count(len(patients), 'known patient')}, "
        f"in grayscale and stretched to {dataset.size} x {dataset.size} pixels by area averaging.",
        *record.decisions,
        *record.cautions,
        f"Excluded at ingest: {excluded}." if excluded else "No file was excluded.",
    ]
    return " ".join(sentences)


def _model(run: RunRecord, protocol: str) -> str:
    recipe, source = run.recipe, run.recipe.input
    parameters = ", ".join(f"{key}={show(value)}" for key, value in source.parameters.items())
    text = (
        f"The run {run.name} used {recipe.model} on "
        f"{source.method}{f' ({parameters})' if parameters else ''} at {source.size} pixels"
    )
    if search := recipe.schedule.search:
        text += f", with modes chosen from {show(source.modes)} by a search of {search} sets inside each training fold"
    elif source.method != "raw":
        text += f", modes {show(source.modes)}"
    weights = listing(f"{each.name} ({each.weights[:48]})" for each in recipe.backbones)
    if recipe.is_frozen:
        text += f": {'RBF-kernel ' if recipe.frozen.head == 'rbf' else ''}logistic regression on frozen {weights}"
        if copies := recipe.frozen.copies:
            text += (
                f", fitted to each training image and {copies} randomly altered {'copies' if copies > 1 else 'copy'}"
            )
        text += ", with its penalty and temperature chosen on inner folds"
    else:
        schedule = recipe.schedule
        amounts = {key: getattr(schedule, key) for key in ("shift", "zoom", "rotate", "contrast", "flip")}
        changes = [f"{key} {show(amount)}" for key, amount in amounts.items() if amount]
        text += (
            f"{f', from {weights}' if weights else ''}, trained for {'up to ' if schedule.patience else ''}"
            f"{count(schedule.epochs, 'epoch')} with {schedule.optimizer} (rate {schedule.learning_rate:g}, "
            f"{schedule.schedule.replace('_', '-')} schedule, batch {schedule.batch_size}), "
            f"{f'augmented by {listing(changes)}' if changes else 'without augmentation'}"
        )
    balance = "classes weighted equally" if recipe.balance else "no rebalancing"
    return f"{text} ({protocol} protocol, {balance}, seed {run.seed})."
