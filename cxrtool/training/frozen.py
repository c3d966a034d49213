"""Fitting a head on the features of frozen backbones."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.exposures import ExposureCache
from cxrtool.preprocessing.features import FeatureCache, PatchCache
from cxrtool.store.shards import in_batches
from cxrtool.training import scans
from cxrtool.training.heads import logistic, spot_search, steady
from cxrtool.training.heads.feature_rows import FeatureRows
from cxrtool.training.heads.head import Goal
from cxrtool.training.heads.logistic import LogisticHead
from cxrtool.training.lesson import Fitted, Lesson
from cxrtool.training.recipe import MOST_FOR_REGRESSIONS, Recipe


def feature_caches(recipe: Recipe, components: ComponentCache, copy: int = 0) -> list[FeatureCache]:
    """One for each backbone."""
    kind = PatchCache if recipe.frozen.head == "spots" else FeatureCache
    return [kind(components, each, recipe.frozen.grid, recipe.patches_for(each), copy) for each in recipe.backbones]


def every_cache(recipe: Recipe, components: ComponentCache) -> list[FeatureCache]:
    """Those of the images, of each altered copy, and of other exposures if the head has a use for them."""
    copies = [cache for copy in range(1 + recipe.frozen.copies) for cache in feature_caches(recipe, components, copy)]
    return [*copies, *_exposure_caches(recipe, components)] if recipe.frozen.head == "steady" else copies


def through(
    function: Callable[[np.ndarray], np.ndarray], caches: Sequence[FeatureCache], rows: np.ndarray
) -> np.ndarray:
    """A function of the backbones' features side by side, for any number of rows."""
    batches = (np.hstack([cache.load(batch) for cache in caches]) for batch in in_batches(rows, 256))
    return np.concatenate(list(map(function, batches)))


def fit_head(lesson: Lesson) -> Fitted:
    recipe = lesson.recipe
    views = [feature_caches(recipe, lesson.components, copy) for copy in range(1 + recipe.frozen.copies)]
    if recipe.frozen.head == "spots":
        return _fit_spots(lesson, views[0][0])
    fit, pooling = partial(_fit, views, _exposure_caches(recipe, lesson.components)), None
    if lesson.is_by_scan:
        lesson, pooling = scans.search(lesson, lambda part, rows: through(fit(part).logits, views[0], rows))
    head = fit(lesson)
    return Fitted(lesson.components.preprocessor, head.weights.size + head.bias.size, head=head, pooling=pooling)


def _fit_spots(lesson: Lesson, cache: FeatureCache) -> Fitted:
    def read(positions: np.ndarray) -> np.ndarray:
        return cache.load(lesson.rows[positions]).reshape(len(positions), cache.grid**2, -1)

    goal = Goal(lesson.target, lesson.labels, lesson.inner_folds(whole_scans=True), lesson.recipe.balance)
    head, pooling = spot_search.fit(spot_search.Scans(lesson.scans, read), goal, np.random.default_rng(lesson.seed))
    return Fitted(lesson.components.preprocessor, head.detectors.size + head.bias.size, head=head, pooling=pooling)


def _fit(views: Sequence[Sequence[FeatureCache]], exposures: Sequence[ExposureCache], lesson: Lesson) -> LogisticHead:
    """`views` has the caches of the images, and then those of each altered copy."""
    settings, balance = lesson.recipe.frozen, lesson.recipe.balance
    if settings.head != "steady" and lesson.target.is_multi_label:
        most = MOST_FOR_REGRESSIONS // len(views)
        lesson = lesson.at(lesson.target.sample(lesson.labels, most, balance, np.random.default_rng(lesson.seed)))

    def blocks(positions: np.ndarray) -> list[np.ndarray]:
        copies, places = np.divmod(positions, len(lesson.rows))
        rows = {copy: lesson.rows[places[copies == copy]] for copy in np.unique(copies)}
        return [np.vstack([caches[copy].load(own) for copy, own in rows.items()]) for caches in zip(*views)]

    # A copy stays in its image's inner fold, or the penalty would be chosen on images already seen.
    every = np.arange(len(views) * len(lesson.rows))
    goal = Goal(lesson.target, lesson.labels, lesson.inner_folds(), balance).at(every % len(lesson.rows))
    match settings.head:
        case "steady":
            moves = _moves(lesson, views[0], exposures)
            return steady.fit(FeatureRows(len(every), blocks), goal, settings.penalty, moves)
        case "rbf":
            return logistic.fit_rbf(blocks(every), goal, len(views) * logistic.CENTRES)
        case _:
            return logistic.fit_linear(blocks(every), goal)


def _exposure_caches(recipe: Recipe, components: ComponentCache) -> list[ExposureCache]:
    return [ExposureCache(components, each, recipe.frozen.grid, recipe.patches_for(each)) for each in recipe.backbones]


def _moves(lesson: Lesson, plain: Sequence[FeatureCache], exposures: Sequence[ExposureCache]) -> np.ndarray:
    """What another exposure did to the features of the training images that it was tried on."""
    tried = exposures[0].rows()
    is_training = np.isin(tried, lesson.rows)
    return np.hstack([(other.load() - own.load(tried))[is_training] for own, other in zip(plain, exposures)])
