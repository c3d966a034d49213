"""Fitting a head on the features of frozen backbones."""

import numpy as np

from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.features import FeatureCache
from cxrtool.training.heads import logistic
from cxrtool.training.heads.head import Goal
from cxrtool.training.lesson import Fitted, Lesson
from cxrtool.training.recipe import Recipe


def feature_caches(recipe: Recipe, components: ComponentCache, copy: int = 0) -> list[FeatureCache]:
    """One for each backbone."""
    return [FeatureCache(components, backbone, recipe.frozen.grid, copy) for backbone in recipe.backbones]


def fit_head(lesson: Lesson) -> Fitted:
    recipe = lesson.recipe
    views = 1 + recipe.frozen.copies
    by_backbone = zip(*(feature_caches(recipe, lesson.components, copy) for copy in range(views)))
    blocks = [np.vstack([cache.load()[lesson.rows] for cache in caches]) for caches in by_backbone]
    # A copy stays in its image's inner fold, or the penalty would be chosen on images already seen.
    labels, folds = (np.tile(each, views) for each in (lesson.labels, lesson.inner_folds()))
    goal = Goal(lesson.target, labels, folds, recipe.balance)
    if recipe.frozen.head == "rbf":
        head = logistic.fit_rbf(blocks, goal, views * logistic.CENTRES)
    else:
        head = logistic.fit_linear(blocks, goal)
    return Fitted(lesson.components.preprocessor, head.weights.size + head.bias.size, head=head)
