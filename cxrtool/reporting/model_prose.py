"""Recipes in the words of a paper."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import cxrtool
from cxrtool.decompositions.registry import METHODS
from cxrtool.messages import count, spoken
from cxrtool.models.weights import Backbone
from cxrtool.reporting.scores import RunScores
from cxrtool.settings import Settings, show
from cxrtool.training.recipe import MOST_FOR_REGRESSIONS, Recipe
from cxrtool.training.schedule import Schedule

_OPTIMISERS = {"adamw": "AdamW", "adam": "Adam", "sgd": "stochastic gradient descent", "rmsprop": "RMSprop"}
_SPELLINGS = {
    "keras": "Keras",
    "numpy": "NumPy",
    "tensorflow": "TensorFlow",
    "jax": "JAX",
    "onnxruntime": "ONNX Runtime",
}
_HEADS = {"linear": "logistic", "rbf": "kernel (RBF) logistic", "steady": "ridge"}
_REGIONS = {
    "whole": "",
    "lungs": ", made from the lungs alone: a U-Net found them, and the image was cropped to them, standardised by "
    "their pixels and blanked around them",
    "outside": ", made from all but the lungs: a U-Net found them, and they were blanked",
}
_RATES = {
    "one_cycle": "a one-cycle learning rate that peaked at {rate:g}",
    "constant": "a constant learning rate of {rate:g}",
    "plateau": "a learning rate of {rate:g} that was halved whenever the validation loss stalled",
    "restarts": "a cosine learning rate of {rate:g} with {restarts} warm restarts",
}


def models(every: Sequence[RunScores]) -> str:
    """What each run is. Runs that share a model or an input share its sentence."""
    runs = [scores for scores in every if not scores.is_variant]
    if len(runs) == 1:
        sentences = [_for_each(runs, lambda recipe: f"{_architecture(recipe)}. It {_input(recipe)}")]
    else:
        sentences = [_for_each(runs, _architecture), _for_each(runs, _input)]
    if variants := [scores.name for scores in every if scores.is_variant]:
        sentences.append(f"In {spoken(variants)}, a plain support vector machine took the place of the deep one.")
    if outside := [scores.name for scores in runs if scores.run.recipe is None]:
        sentences.append(
            f"The predictions of {spoken(outside)} were made outside cxrtool, "
            "which could not check how they came about."
        )
    if without_folds := [scores.name for scores in runs if not scores.run.has_own_folds]:
        sentences.append(f"Those of {spoken(without_folds)} named no folds, so the folds served only to analyse them.")
    return " ".join(filter(None, sentences))


def training(runs: Sequence[RunScores]) -> str:
    has_findings = any(scores.cohort.target.is_multi_label for scores in runs)
    text = _for_each(runs, partial(_training, has_findings=has_findings))
    if text and any(fold.pooling for scores in runs for fold in scores.training):
        text += (
            " The labels were of whole scans. A disease was learned from the slices that spoke most for it, which "
            "the model itself picked (multiple-instance learning)."
        )
    closing = "Normalisation and every other fitted choice used only the training images of each fold."
    return f"{text} {closing}" if text else ""


def initialisation(runs: Sequence[RunScores]) -> str:
    origins = {origin.sha256: str(origin) for scores in runs for origin in scores.run.weights}

    def named(backbone: Backbone) -> str:
        unrecorded = backbone.weights if backbone.is_on_hub else f"with the hash {backbone.weights[:12]}"
        return origins.get(backbone.weights, unrecorded)

    def start(recipe: Recipe) -> str:
        weights = spoken([named(each) for each in recipe.backbones])
        return f"started from the pretrained weights {weights}" if weights else "started from random weights"

    return _for_each(runs, start)


def selection(runs: Sequence[RunScores]) -> str:
    return _for_each(runs, lambda recipe: _choice_of_head(recipe) if recipe.is_frozen else _stopping(recipe.schedule))


def software(runs: Sequence[RunScores]) -> str:
    used = {
        f"{_SPELLINGS.get(name, name)} {version}"
        for scores in runs
        for fold in scores.training
        for name, version in fold.versions.items()
    }
    libraries = sorted((each for each in used if not each.startswith("cxrtool ")), key=str.lower)
    trained = f" Models were trained with {spoken(libraries)}." if libraries else ""
    return f"The analysis used cxrtool {cxrtool.__version__}.{trained}"


def _for_each(runs: Sequence[RunScores], predicate: Callable[[Recipe], str]) -> str:
    """A sentence for each distinct predicate, whose subject names its runs. "{was}" agrees with the subject."""
    names = defaultdict(list)
    for scores in runs:
        if scores.run.recipe:
            names[predicate(scores.run.recipe)].append(scores.run.name)
    sentences = []
    for text, own in names.items():
        subject = f"The model {own[0]}" if len(own) == 1 else f"The models {spoken(own, 40)}"
        sentences.append(f"{subject} {text.replace('{was}', 'was' if len(own) == 1 else 'were')}.")
    return " ".join(sentences)


def _architecture(recipe: Recipe) -> str:
    if recipe.is_frozen and recipe.frozen.head == "spots":
        return (
            f"used a linear detector on frozen features of {_backbones(recipe)}, in each of {recipe.frozen.grid} × "
            f"{recipe.frozen.grid} patches of a slice"
        )
    if recipe.is_frozen:
        pooling = f"averaged over {recipe.frozen.grid} × {recipe.frozen.grid} cells"
        if recipe.input.zones:
            part = "the lungs" if recipe.input.region == "lungs" else "the picture"
            pooling = f"as means over the upper and the lower half of {part}, with their deviation and their peak"
        if (share := min(map(recipe.patches_for, recipe.backbones))) < 1:
            pooling += f", from the {share:.0%} of the patches that held the most lung"
        return f"used {_HEADS[recipe.frozen.head]} regression on frozen features of {_backbones(recipe)}, {pooling}"
    if recipe.backbones:
        return f"fine-tuned {_backbones(recipe)}"
    arguments = {key: value for key, value in recipe.settings.items() if key in recipe.spec.network | recipe.spec.svm}
    return f"used {recipe.spec.about or f'the network {recipe.model}'}{_in_brackets(arguments)}"


def _input(recipe: Recipe) -> str:
    return _components(recipe) + _REGIONS[recipe.input.region]


def _components(recipe: Recipe) -> str:
    source, spec = recipe.input, METHODS.get(recipe.input.method)
    size = f"at {source.size} × {source.size} pixels"
    if source.method == "raw":
        return f"took the image itself {size}"
    about = f"{(spec and spec.about) or source.method}{_in_brackets(source.parameters)}"
    modes = spoken([str(mode) for mode in source.modes])
    if search := recipe.schedule.search:
        return f"took components of {about} {size}, which each fold chose from {modes} by trying {search} sets of them"
    if spec and spec.is_filter:
        return f"took the image after {about} {size}"
    return (
        f"took {'the sum of ' * bool(recipe.backbones)}component{'s' * (len(source.modes) > 1)} {modes} of "
        f"{about} {size}"
    )


def _training(recipe: Recipe, has_findings: bool) -> str:
    evenly = "each finding weighted equally with its absence" if has_findings else "the classes weighted equally"
    if recipe.is_frozen:
        copies = recipe.frozen.copies
        altered = f" and {copies} randomly altered {'copies' if copies > 1 else 'copy'} of it" if copies else ""
        weighted = f", with {evenly}" if recipe.balance else ""
        images = "each training image"
        if has_findings and recipe.frozen.head == "steady":
            weighted += ", with rare findings also learning from those that went with them"
        if has_findings and recipe.frozen.head in ("linear", "rbf"):
            images += f" (or a sample of {MOST_FOR_REGRESSIONS // (1 + copies):,}, if there were more)"
        return f"{{was}} fitted to {images}{altered}{weighted}, and {_choice_of_head(recipe)}"
    schedule = recipe.schedule
    rate = _RATES[schedule.schedule].format(rate=schedule.learning_rate, restarts=schedule.restarts)
    details = [
        rate,
        f"a weight decay of {schedule.weight_decay:g}" if schedule.weight_decay else "",
        f"label smoothing of {schedule.label_smoothing:g}" if schedule.label_smoothing else "",
        f"batches of {schedule.batch_size} images"
        + ((f" with {evenly}" if has_findings else " that drew the classes equally") if recipe.balance else ""),
    ]
    return (
        f"{{was}} trained with {_OPTIMISERS[schedule.optimizer]} for {'up to ' if schedule.patience else ''}"
        f"{count(schedule.epochs, 'epoch')}, using {spoken(list(filter(None, details)))}. {_augmentation(schedule)} "
        f"Training {_stopping(schedule)}"
    )


def _choice_of_head(recipe: Recipe) -> str:
    if recipe.frozen.head == "spots":
        return (
            "had its detector mined from the most unusual patches of the training scans. Cross-validation within the "
            "training fold chose whether a slice was scored by its best patch or its mean, and calibrated the scores"
        )
    if recipe.frozen.head != "steady":
        return "had the penalty and the temperature chosen by cross-validation within the training fold"
    return (
        f"had a fixed penalty of {recipe.frozen.penalty:g} for each image. That was raised along the directions in "
        "which random changes of contrast, sharpness and noise moved the features of training images. The scores were "
        "calibrated by cross-validation within the training fold"
    )


def _augmentation(schedule: Schedule) -> str:
    changes = [
        f"shifts of up to {schedule.shift:.0%}" if schedule.shift else "",
        f"zooms of up to {schedule.zoom:.0%}" if schedule.zoom else "",
        f"rotations of up to {schedule.rotate:g} degrees" if schedule.rotate else "",
        f"contrast changes of up to {schedule.contrast:.0%}" if schedule.contrast else "",
        "horizontal flips" if schedule.flip else "",
    ]
    used = list(filter(None, changes))
    return f"Images were augmented by random {spoken(used)}." if used else "Images were not augmented."


def _stopping(schedule: Schedule) -> str:
    if schedule.patience:
        return (
            f"kept the epoch with the lowest loss on a validation share of {schedule.validation:.0%} of the "
            "training fold"
        )
    return "kept the weights of the last epoch"


def _backbones(recipe: Recipe) -> str:
    names = [backbone.spec.title for backbone in recipe.backbones]
    middle = ["middle" in backbone.spec.arguments for backbone in recipe.backbones]
    if all(middle):
        return f"the middle layers of the pretrained {spoken(names)}"
    return "the pretrained " + spoken([name + " (middle layers)" * is_middle for name, is_middle in zip(names, middle)])


def _in_brackets(settings: Settings) -> str:
    def said(key: str, value: object) -> str:
        words = key.replace("_", " ")
        if isinstance(value, bool):
            return f"{'with' if value else 'without'} {words}"
        return f"{words} {show(value).replace(',', ', ')}"

    return f" ({'; '.join(said(key, value) for key, value in settings.items())})" if settings else ""
