"""Records in words."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from cxrtool.evaluation.intervals import REPLICATES, Estimate
from cxrtool.messages import count, listing
from cxrtool.report.result import Result, Samples
from cxrtool.settings import show
from cxrtool.sources.survey import LEFT_OUT


def percent(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.1%}"


def with_interval(estimate: Estimate, form: str = ".1f", scale: float = 100) -> str:
    value, low, high = (format(scale * number, form) for number in (estimate.value, *estimate.interval))
    return "n/a" if math.isnan(estimate.value) else f"{value} ({low} to {high})"


def p_value(p: float) -> str:
    return f"{p:.1e}" if p < 0.001 else f"{p:.3f}"


def split_in_words(split: Mapping[str, Any], dataset: Mapping[str, Any]) -> str:
    by, names = split["by"], split["fold_names"]
    shape = f"a stratified hold-out of {split['holdout']:.0%}" if split["holdout"] else f"{len(names)} stratified folds"
    shape += f", repeated {split['repeats']} times" if split["repeats"] > 1 else ""
    if by == "image":
        return f"{shape}, split by image, so a patient can be in both training and test"
    if by == "given":
        shape = f"the dataset's own {names[0]} set"
    elif by not in ("grouped", "patient"):
        shape = f"each {by.removeprefix('column=')} held out in turn ({listing(names)})"
    copies = "" if by == "patient" else "; near-duplicates stay together"
    if not dataset["patients"]:
        return f"{shape}; with no patient ids, the split is by image{copies}"
    known = " where one is known" if any(dataset["counts"][name]["unknown"] for name in split["classes"]) else ""
    return f"{shape}, grouped by patient{known}{copies}"


def methods(samples: Samples, results: Sequence[Result]) -> str:
    """A paragraph for a paper."""
    sentences = [_data(samples)]
    if external := samples.external:
        sentences.append(
            f"Models were trained on {external['trained_on']}, and their folds' probabilities were averaged. "
            f"{count(external['near_duplicates'], 'near-duplicate')} of training images and "
            f"{count(external['same_patient'], 'further image')} of their patients or of training patients "
            "were left out."
        )
    else:
        split = split_in_words(samples.split, samples.dataset.record)
        sentences.append(
            f"The split was {split} (split seed {samples.split['seed']}). "
            "Normalisation and every other fitted choice used the training fold alone."
        )
    own = [result for result in results if not result.variant]
    sentences += [_model(result) for result in own[:5]]
    if len(own) > 5:
        sentences.append(f"The settings of the other {len(own) - 5} runs are in runs.json.")
    test = (
        "the Nadeau-Bengio corrected t-test over folds" if len(results[0].folds) > 1 else "a paired patient bootstrap"
    )
    versions = sorted(
        {
            f"{name} {version}"
            for result in results
            for facts in result.facts
            for name, version in facts["versions"].items()
        },
        key=str.lower,
    )
    sentences.append(
        f"Metrics were pooled over test images, with 95% intervals from {REPLICATES:,} bootstrap draws of patients "
        "(Clopper-Pearson bounds where every draw scored 0% or 100%). "
        f"Balanced accuracies were compared by {test}, with Holm's adjustment. Software: {', '.join(versions)}."
    )
    return " ".join(sentences)


def _data(samples: Samples) -> str:
    dataset, record = samples.dataset, samples.dataset.record
    counts = Counter(samples.labels[samples.labels >= 0].tolist())
    patients = {patient for patient, label in zip(dataset.samples["patient"], samples.labels) if patient and label >= 0}
    classes = ", ".join(f"{counts[at]:,} {name}" for at, name in enumerate(samples.classes))
    kinds = Counter(LEFT_OUT[each["kind"]] for each in record["left_out"])
    kinds.update(
        {"table rows filtered out": record["filtered_rows"], "beyond the limit per class": record["beyond_per_class"]}
    )
    kinds["of other classes"] = sum(each["files"] for each in record["label_map"] if each["class"] is None)
    excluded = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)
    sentences = [
        f"We used {count(counts.total(), 'image')} of {dataset.name} ({classes}) from "
        f"{count(len(patients), 'known patient')}, "
        f"in grayscale and stretched to {dataset.size} x {dataset.size} pixels by area averaging.",
        *dataset.decisions,
        *dataset.cautions,
        f"Excluded at ingest: {excluded}." if excluded else "No file was excluded.",
    ]
    return " ".join(sentences)


def _model(result: Result) -> str:
    recipe = result.run["recipe"]
    source, settings = recipe["input"], recipe["settings"]
    parameters = ", ".join(f"{key}={show(value)}" for key, value in source["parameters"].items())
    text = (
        f"The run {result.run['name']} used {recipe['model']} on "
        f"{source['method']}{f' ({parameters})' if parameters else ''} at {source['size']} pixels"
    )
    if settings.get("search"):
        text += (
            f", with modes chosen from {show(source['modes'])} by a search of {settings['search']} sets inside "
            "each training fold"
        )
    elif source["method"] != "raw":
        text += f", modes {show(source['modes'])}"
    weights = listing(f"{each['name']} ({each['weights'][:48]})" for each in recipe["backbones"])
    if "epochs" not in settings:
        text += f": {'RBF-kernel ' if settings['head'] == 'rbf' else ''}logistic regression on frozen {weights}"
        if copies := settings.get("copies"):
            text += (
                f", fitted to each training image and {copies} randomly altered {'copies' if copies > 1 else 'copy'}"
            )
        text += ", with its penalty and temperature chosen on inner folds"
    else:
        changes = [
            f"{key} {show(settings[key])}" for key in ("shift", "zoom", "rotate", "contrast", "flip") if settings[key]
        ]
        text += (
            f"{f', from {weights}' if weights else ''}, trained for {'up to ' if settings['patience'] else ''}"
            f"{count(settings['epochs'], 'epoch')} with {settings['optimizer']} (rate {settings['learning_rate']:g}, "
            f"{settings['schedule'].replace('_', '-')} schedule, batch {settings['batch_size']}), "
            f"{f'augmented by {listing(changes)}' if changes else 'without augmentation'}"
        )
    balance = "classes weighted equally" if settings["balance"] else "no rebalancing"
    return f"{text} ({result.protocol} protocol, {balance}, seed {result.run['seed']})."
