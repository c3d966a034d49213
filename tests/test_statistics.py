import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle

from benchmarks.copies import CHANGES, altered
from cxrtool.metrics import curves
from cxrtool.sources import phantoms
from cxrtool.splitting import dealing, near_duplicates
from cxrtool.splitting.groups import join
from cxrtool.splitting.neighbours import nearest
from cxrtool.statistics import intervals
from cxrtool.statistics.anova import anova
from cxrtool.statistics.confounds import confounds
from cxrtool.target import SingleLabel
from cxrtool.training import search
from cxrtool.training.heads import deep_svm, logistic
from cxrtool.training.heads.head import Goal
from cxrtool.training.schedule import Epoch, Schedule

TWO = SingleLabel(("a", "b"))


@pytest.mark.parametrize("classes", [2, 3, 12])
def test_metrics_equal_scikit_learns(classes):
    random = np.random.default_rng(classes)
    labels, weights = random.integers(classes, size=300), random.integers(0, 4, 300)
    scores = (random.random((300, classes)) + 0.4 * np.eye(classes)[labels]).round(1)
    called, names, options = scores.argmax(1), tuple(map(str, range(classes))), {"sample_weight": weights}
    expected = {
        "accuracy": oracle.accuracy_score(labels, called, **options),
        "balanced_accuracy": oracle.balanced_accuracy_score(labels, called, **options),
        "kappa": oracle.cohen_kappa_score(labels, called, **options),
        "mcc": oracle.matthews_corrcoef(labels, called, **options),
        "macro_f1": oracle.f1_score(labels, called, average="macro", **options),
    }
    for label in range(classes):
        pair = labels == label, called == label
        expected |= {
            f"sensitivity[{label}]": oracle.recall_score(*pair, **options),
            f"miss_rate[{label}]": 1 - oracle.recall_score(*pair, **options),
            f"specificity[{label}]": oracle.recall_score(*pair, pos_label=False, **options),
            f"precision[{label}]": oracle.precision_score(*pair, **options),
            f"npv[{label}]": oracle.precision_score(*pair, pos_label=False, **options),
            f"brier[{label}]": oracle.mean_squared_error(pair[0], scores[:, label], **options),
            f"f2[{label}]": oracle.fbeta_score(*pair, beta=2, **options),
            f"mcc[{label}]": oracle.matthews_corrcoef(*pair, **options),
            f"auc[{label}]": oracle.roc_auc_score(pair[0], scores[:, label], **options),
        }
    found = SingleLabel(names).metrics(labels, scores, weights[None])
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)
    hits, false = curves.threshold_counts(labels == 0, scores[:, 0])
    np.testing.assert_allclose(
        [false / false[-1], hits / hits[-1]], oracle.roc_curve(labels == 0, scores[:, 0], drop_intermediate=False)[:2]
    )


@pytest.mark.parametrize(
    "runs, folds, f, p", [(7, 5, 11.21, 2.27e-6), (4, 5, 52.46, 1.68e-8), (6, 5, 1.42, 0.25), (2, 2, 3, 0.225)]
)
def test_anova_and_tukey(runs, folds, f, p):
    random = np.random.default_rng(0)
    within, means = stats.zscore(random.random((runs, folds)), 1, 1), stats.zscore(random.random(runs), ddof=1)
    scores = within + np.sqrt(f / folds) * means[:, None]
    found = anova(scores)
    assert (found.f, found.p) == pytest.approx((f, p), rel=0.02)
    expected = stats.tukey_hsd(*scores).pvalue
    assert found.tukey == pytest.approx({pair: expected[pair] for pair in found.tukey}, abs=1e-5)


def test_the_bootstrap_draws_patients():
    random = np.random.default_rng(0)
    labels, right = np.repeat(random.integers(2, size=100), 9), np.repeat(random.random(100) < 0.7, 9)
    folds = [intervals.FoldScores(1, 1, np.arange(900), np.eye(2)[np.where(right, labels, 1 - labels)])]
    low, high = intervals.estimate(folds, labels, np.arange(900) // 9, TWO)["accuracy"].interval
    assert high - low == pytest.approx(2 * 1.96 * right.std() / 10, rel=0.12)


def test_a_perfect_score_keeps_the_doubt_of_its_patients():
    labels, patients = np.repeat([0, 1], [60, 15]), np.arange(75) // 3
    found = intervals.estimate([intervals.FoldScores(1, 1, np.arange(75), np.eye(2)[labels])], labels, patients, TWO)
    for metric, right, of in [
        ("accuracy", 25, 25),
        ("sensitivity[b]", 5, 5),
        ("specificity[b]", 20, 20),
        ("miss_rate[a]", 0, 20),
        ("balanced_accuracy", 5, 5),
    ]:
        assert found[metric].interval == pytest.approx(tuple(stats.binomtest(right, of).proportion_ci()))


@pytest.mark.parametrize("seed", range(25))
def test_folds_hold_every_class_and_whole_groups(seed):
    random = np.random.default_rng(seed)
    classes, folds = random.integers(2, 13), random.integers(2, 8)
    groups = np.repeat(np.arange(classes * 14), random.geometric(0.4, classes * 14))
    labels = np.where(random.random(len(groups)) < 0.05, 0, groups % classes)
    if seed % 2:
        groups[groups < classes * 4] = 0
    parts = dealing.deal(SingleLabel(tuple(map(str, range(classes)))), labels, groups, [1 / folds] * folds, [seed])
    assert len(set(zip(groups, parts))) == len(set(groups))
    assert len(set(zip(labels, parts))) == classes * folds


@pytest.mark.parametrize("seed", range(5))
def test_chains_of_pairs_make_groups_numbered_by_their_first_items(seed):
    pairs = np.random.default_rng(seed).integers(60, size=(10 * seed, 2)).tolist()
    expected = list(range(60))
    for first, second in pairs:
        low, high = sorted((expected[first], expected[second]))
        expected = [low if group == high else group for group in expected]
    assert join(60, pairs).tolist() == np.unique(expected, return_inverse=True)[1].tolist()


def test_copies_are_found_and_strangers_are_not():
    random = np.random.default_rng(0)
    images = [phantoms.draw("diffuse", random, 192)[0] / np.float32(255) for _ in range(100)]
    copies = [altered(images[at], CHANGES[at % 4], random) / np.float32(255) for at in range(40)]
    thumbnails = np.stack([near_duplicates.thumbnail(image) for image in images + copies])
    found = {pair[:2] for pair in near_duplicates.within(thumbnails)}
    assert found <= {(at, 100 + at) for at in range(40)} and len(found) >= 38
    assert {(i, 100 + j) for i, j, _ in near_duplicates.between(thumbnails[:100], thumbnails[100:])} == found


def test_the_clustered_search_finds_what_an_exhaustive_one_does():
    random = np.random.default_rng(0)
    targets = random.normal(size=(6000, 32))
    queries = targets[:500, None] + random.normal(0, 0.4, (500, 2, 32))
    targets, queries = (each / np.linalg.norm(each, axis=-1, keepdims=True) for each in (targets, queries))
    assert (nearest(queries, targets, 3)[:, 0] == (queries @ targets.T).max(1).argmax(1)).mean() > 0.99
    assert nearest(queries[:1], targets[:1], 3).tolist() == [[0, -1, -1]]


def test_confounds_name_only_what_differs():
    random = np.random.default_rng(0)
    samples = {"label": ["a"] * 50 + ["b"] * 50, "source": ["s"] * 100, "format": ["PNG"] * 50 + ["JPEG"] * 50}
    samples["width"] = samples["height"] = random.integers(200, 300, 100)
    found = confounds(samples, {"View": ["PA"] * 60 + ["AP"] * 40}, {"a": np.arange(50), "b": np.arange(50, 100)})
    assert [each.property for each in found] == ["format", "View"]


def rings(seed):
    points = np.random.default_rng(seed).normal(size=(240, 4))
    return points, (np.hypot(points[:, 0], points[:, 1]) > 1.15).astype(int)


def test_the_plain_svm_is_scikit_learns_and_the_deep_one_learns():
    from sklearn.svm import SVC

    (points, labels), (fresh, truth), folds = rings(0), rings(1), np.arange(240) % 3
    plain = deep_svm.fit(points, Goal(TWO, labels, folds, False), np.random.default_rng(0))
    standard = [plain.standardiser(each) for each in (points, fresh)]
    expected = SVC(C=3, gamma=plain.layers[0].metrics[0, 0]).fit(standard[0], labels).decision_function(standard[1])
    np.testing.assert_allclose(plain.logits(fresh)[:, 1] / plain.sharpness, expected, atol=0.01)
    deep = deep_svm.fit(points, Goal(TWO, labels, folds, False), np.random.default_rng(0), 2, 9)
    assert (deep.logits(fresh).argmax(1) == truth).mean() > 0.85


def test_a_later_svm_layer_never_sees_scores_for_training_rows():
    random = np.random.default_rng(0)
    points, labels = random.normal(size=(200, 30)), random.integers(2, size=200)
    head = deep_svm.fit(points, Goal(TWO, labels, np.arange(200) % 3, False), random, 1, 6)
    # An SVM knows its own rows by heart, so such scores would give these random labels away.
    assert max(oracle.roc_auc_score(labels, column) for column in head.layers[1].centres[:, 1::2].T) < 0.65


@pytest.mark.parametrize("fit", [logistic.fit_linear, logistic.fit_rbf])
def test_a_logistic_head_is_calibrated_and_knows_its_gradient(fit):
    random = np.random.default_rng(0)
    points = random.normal(size=(3000, 5)).astype(np.float32)
    truth = 1 / (1 + np.exp(-2 * points[:, 0]))
    head = fit([points], Goal(TWO, (random.random(3000) < truth).astype(int), np.arange(3000) % 3, False))
    assert np.abs(TWO.probabilities(head.logits(points))[:, 1] - truth).mean() < 0.04
    step = np.eye(5)[0] * 0.02
    expected = (head.logits(points[:9] + step) - head.logits(points[:9] - step))[:, 1] / 0.04
    np.testing.assert_allclose(head.slopes(points[:9], np.eye(2)[[1] * 9])[:, 0], expected, atol=0.01)


@pytest.mark.parametrize("classes", [2, 12])
def test_every_head_takes_two_to_twelve_classes(classes):
    random, labels = np.random.default_rng(0), np.arange(144) % classes
    known, unknown = (np.eye(12)[labels] + random.normal(0, 0.1, (2, 144, 12))).astype(np.float32)
    goal = Goal(SingleLabel(tuple(map(str, range(classes)))), labels, np.arange(144) // 48, True)
    fitted = [fit([known], goal) for fit in (logistic.fit_linear, logistic.fit_rbf)]
    for head in [*fitted, deep_svm.fit(known, goal, random, 1, 9)]:
        assert (head.logits(unknown).argmax(1) == labels).mean() > 0.85


def test_training_draws_classes_equally_unless_told_not_to():
    labels, random = np.repeat([0, 1, 2], [10, 90, 540]), np.random.default_rng(0)
    drawn = SingleLabel(tuple("abc")).draw_batches(labels, 32, True, random)
    assert np.ptp(np.bincount(labels[drawn].ravel())) <= 1
    assert sorted(SingleLabel(tuple("abc")).draw_batches(labels, 32, False, random).ravel()) == list(range(640))


def test_schedules():
    def rates(name, losses):
        schedule = Schedule(schedule=name, epochs=len(losses), learning_rate=1e-3)
        history = [Epoch(0, 0, 0, 0, validation_loss=loss) for loss in losses]
        return np.concatenate([schedule.learning_rates(history[:at], 10) for at in range(len(losses))])

    assert (np.diff(rates("restarts", [1] * 22)) > 0).sum() == 10
    assert rates("plateau", [1] * 100)[[59, 60, -1]] == pytest.approx([1e-3, 5e-4, 1e-6])
    assert rates("one_cycle", [1] * 20).argmax() == pytest.approx(50, abs=1)


def test_the_search_keeps_to_its_budget_and_finds_a_pair():
    scores = search.evolve(range(1, 8), lambda modes: len({2, 5} & set(modes)) / 2, 30, np.random.default_rng(0))
    assert len(scores) == 30 and next(iter(scores)) == (2, 5)
