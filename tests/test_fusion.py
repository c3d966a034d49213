"""Frozen backbones, their pooling, and the altered copies and other exposures that their head learns from."""

from unittest import mock

import cv2
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import cxrtool
from cxrtool.backends import loading
from cxrtool.imaging.alter import altered
from cxrtool.inference.model import TrainedModel
from cxrtool.models import formulas
from cxrtool.models.frozen import Extractor
from cxrtool.models.weights import Backbone
from cxrtool.preprocessing.exposures import ExposureCache
from cxrtool.preprocessing.features import FeatureCache, frozen_network
from cxrtool.runs.evaluation import Evaluation
from cxrtool.runs.run import Run
from cxrtool.sources import phantoms
from cxrtool.target import SingleLabel
from cxrtool.training.heads import logistic, steady
from cxrtool.training.heads.feature_rows import FeatureRows
from cxrtool.training.heads.head import Goal
from tests import weights
from tests.support import Tool

STEADY = ["--set", "head=steady", "--set", "copies=0"]  # As on X-rays, which phantoms are not.


@pytest.fixture(scope="module")
def fused(tmp_path_factory, phantom_folder):
    """The tool, and a function that trains a small fusion and returns its run."""
    tool = Tool(tmp_path_factory.mktemp("fusion"))
    tool("ingest", phantom_folder, "--size", 64)
    file = weights.generate("efficientnet_b0_mid", tool.folder / "w.safetensors")
    small = ["--size", 48, "--set", "backbone=efficientnet_b0_mid", "--set", f"weights={file}", "--holdout", 0.4]

    def train(name, *more, dataset="phantoms"):
        tool("train", "--model", "fusion", "--dataset", dataset, "--name", name, *small, *more)
        return Run.named(tool.workspace, name)

    return tool, train


@pytest.mark.parametrize("kind", ["copies", "exposures"])
def test_neither_a_test_image_nor_a_variant_of_it_reaches_the_head(kind, fused):
    _, train = fused
    settings = [] if kind == "copies" else STEADY
    run, load = train(kind, *settings), FeatureCache.load
    (fold,), (_, test) = run.folds, run.split.rows(1, 1)

    def refit(spoil):
        def spoilt(self, rows=None):
            block, is_exposed = load(self, rows), isinstance(self, ExposureCache)
            rows = self.rows() if is_exposed else rows
            block[np.isin(rows, spoil(is_exposed or self.copy))] += 9
            return block

        fold.entry.discard()
        with mock.patch.object(FeatureCache, "load", spoilt):
            train(kind, *settings)
        head, scores = (np.load(fold.entry.file(name)) for name in ("head.npz", "scores.npz"))
        return head["weights"].tolist(), scores["probabilities"]

    every_variant = refit(lambda is_variant: range(72) if is_variant else [])
    test_images = refit(lambda is_variant: test)
    test_variants = refit(lambda is_variant: test if is_variant else [])
    head, scores = refit(lambda is_variant: [])
    assert test_images[0] == head and not np.allclose(test_images[1], scores)
    assert test_variants[0] == head and np.array_equal(test_variants[1], scores)
    assert every_variant[0] != head


def test_each_exposure_is_paired_with_its_own_image(fused):
    _, train = fused
    with (
        mock.patch("cxrtool.preprocessing.exposures._SAMPLE", 20),
        mock.patch("cxrtool.preprocessing.exposures.exposed", lambda image, random: image),
        mock.patch.object(steady, "fit", wraps=steady.fit) as fit,
    ):
        train("unchanged", "--seed", 1, *STEADY)
    features, _, _, moves = fit.call_args.args
    assert 5 < len(moves) < 20 and np.abs(moves).max() < 1e-3 * features.deviations[0].max()


def test_the_steady_head_solves_its_equation_and_ignores_the_exposure():
    random = np.random.default_rng(0)
    labels, (disease, exposure) = np.arange(300) % 2, random.normal(size=(2, 40))

    def hospital(darker):
        return np.float32(np.outer(labels, 0.4 * disease + darker * exposure) + random.normal(size=(300, 40)))

    features, moves = hospital(1), np.outer(random.normal(size=25), exposure)
    goal = Goal(SingleLabel(("a", "b")), labels, np.arange(300) // 100, True)
    rows = FeatureRows(300, lambda positions: [features[positions]])
    head = steady.fit(rows, goal, 0.02, moves)
    standard, moved = head.standardiser(features), moves / head.standardiser.scale
    penalty = 0.02 * (np.eye(40) + steady.STEADINESS * moved.T @ moved / 25)
    expected = np.linalg.solve(standard.T @ standard / 300 + penalty, standard.T @ labels)
    assert np.corrcoef(head.weights @ [-1, 1], expected)[0, 1] > 0.9999

    def elsewhere(fitted):
        return roc_auc_score(labels, fitted.logits(hospital(-1)) @ [-1, 1])

    assert elsewhere(head) > 0.9 and elsewhere(steady.fit(rows, goal, 0.02, moves[:0])) < 0.1


def test_zones_pool_only_the_region():
    random = np.random.default_rng(0)
    maps, region = random.normal(size=(6, 6, 3)), random.random((6, 6)) < 0.5
    pooled = formulas.zone_pool(np, maps[None], region[None, ..., None])
    expected = [maps[:3][region[:3]].mean(0), maps[3:][region[3:]].mean(0), maps[region].std(0), maps[region].max(0)]
    np.testing.assert_allclose(pooled[0], np.ravel(expected), atol=1e-3)
    picture = random.random((20, 20), np.float32)
    shrunk = cv2.resize(picture, (6, 6), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(formulas.cell_means(np, picture[None, ..., None], 6)[0, ..., 0], shrunk, atol=1e-5)


def test_a_copy_differs_from_its_image_and_shares_its_patients_inner_fold(fused):
    _, train = fused
    with mock.patch.object(logistic, "fit_rbf", wraps=logistic.fit_rbf) as fit:
        run = train("twice", "--set", "copies=2")
    (block,), goal, _ = fit.call_args.args
    training, _ = run.split.rows(1, 1)
    assert len(np.unique(block, axis=0)) == 3 * len(training)
    assert goal.labels.tolist() == 3 * run.split.labels[training].tolist()
    patients = 3 * run.split.patients[training].tolist()
    assert len(set(zip(patients, goal.folds))) == len(set(patients))


def test_evaluate_takes_cached_features_and_scores_as_predict_does(fused, tmp_path):
    tool, train = fused
    train("run")
    phantoms.write(tmp_path / "other", 12, seed=7)
    tool("ingest", tmp_path / "other", "--size", 64)
    train("there", dataset="other")
    with mock.patch.object(TrainedModel, "predict", side_effect=AssertionError("the features were computed again")):
        tool("evaluate", "run", "--dataset", "other")
    (evaluation,) = Evaluation.all(tool.workspace)
    expected = cxrtool.load_run("run", tool.work).predict(cxrtool.load_dataset("other", tool.work).images())
    np.testing.assert_allclose(np.load(evaluation.entry.file("scores.npz"))["probabilities"], expected, atol=1e-4)


def extractor(name, file):
    return Extractor(Backbone(name, ""), file, 42, 1)


@pytest.mark.parametrize(
    "name, layer, end",
    [
        ("densenet121", "features_transition3_norm_act", "output"),
        ("efficientnet_b0", "blocks_5_0_bn1_act", "output"),
        ("dinov2_small", "blocks_7_norm1", "input"),
    ],
)
def test_a_mid_backbone_is_the_first_part_of_the_whole(name, layer, end, tmp_path):
    file = weights.generate(name, tmp_path / "weights")
    loading.backend()
    import keras

    from cxrtool.models.pretrained import as_keras

    whole, image = as_keras(extractor(name, file)), np.random.default_rng(0).random((1, 42, 42, 1), np.float32)
    maps = np.asarray(keras.Model(whole.input, getattr(whole.get_layer(layer), end))(image))[0]
    expected = maps[1:].mean(0) if maps.ndim == 2 else maps.mean((0, 1))  # The first token is no patch.
    np.testing.assert_allclose(extractor(f"{name}_mid", file).as_graph()(image)[0], expected, rtol=1e-3, atol=1e-3)


def test_an_inner_backbone_is_the_inside_of_the_whole(tmp_path):
    file = weights.generate("dinov2_small", tmp_path / "weights")
    loading.backend()
    import keras

    from cxrtool.models.pretrained import as_keras

    whole, image = (
        as_keras(extractor("dinov2_small", file)),
        np.random.default_rng(0).random((1, 42, 42, 1), np.float32),
    )
    taps = [whole.get_layer(f"blocks_6_{name}").output for name in ("mlp_fc1", "attn_proj")]
    hidden, attended = (np.asarray(each)[0, 1:].mean(0) for each in keras.Model(whole.input, taps)(image))
    found = extractor("dinov2_small_inner", file).as_graph()(image)[0]
    np.testing.assert_allclose(found, np.r_[hidden, 8 * attended], rtol=1e-3, atol=1e-3)


def test_the_patches_with_the_least_lung_leave_no_trace(tmp_path):
    file, random = weights.generate("dinov2_small_inner", tmp_path / "weights"), np.random.default_rng(0)
    shares = random.permutation(np.linspace(0, 1, 16)).reshape(4, 4)
    region = np.kron(shares, np.ones((14, 14)))
    images = np.stack([np.dstack([random.random((56, 56)), region])] * 3).astype(np.float32)
    images[1, region < 0.25, 0] = 0  # The four patches that are left out.
    images[2, region < 0.3, 0] = 0  # And one more.
    own = Extractor(Backbone("dinov2_small_inner", ""), file, 56, 1, zones=True, patches=0.75)
    plain, without_four, without_five = features = own.as_graph()(images)
    assert np.array_equal(plain, without_four) and np.abs(plain - without_five).max() > 0.1
    np.testing.assert_allclose(frozen_network(own, on_keras=True)(images), features, rtol=1e-3, atol=1e-2)
    tied = formulas.selection(np, np.ones((1, 8, 8, 1), np.float32) * 1e6, 4, 5)[0]
    assert tied.sum(1).tolist() == [1] * 5 and tied.sum(0).max() == 1


def test_an_altered_copy_is_still_the_picture():
    image = np.zeros((100, 100), np.float32) + 0.3
    cv2.circle(image, (30, 65), 8, 0.9, -1)
    copies = np.stack([altered(image, np.random.default_rng(seed)) for seed in range(200)])
    assert copies.shape == (200, 100, 100) and copies.dtype == np.float32 and 0 <= copies.min() < copies.max() <= 1
    assert np.array_equal(copies[3], altered(image, np.random.default_rng(3)))
    spots = np.array([np.argwhere(copy > 0.65).mean(0) for copy in copies])
    assert np.abs(spots - (65, 30)).max() < 11 and spots.std(0).min() > 1
    assert 0.3 < np.mean(copies[:, 0, 0] < 0.1) < 0.5
    greys = copies[:, 30, 70]
    assert 0.17 < greys.min() < 0.22 and 0.39 < greys.max() < 0.44  # 0.3 to the powers 1.42 and 0.70.
