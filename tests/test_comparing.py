"""The paired test, calibration and thresholds, against other implementations and against known truths."""

from itertools import combinations

import numpy as np
import pytest
from scipy import special, stats
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score

from benchmarks.verdicts import UNSTEADY, Case, simulate
from cxrtool.metrics.curves import reliability
from cxrtool.reporting.measure import Measure
from cxrtool.reporting.prose import p_value
from cxrtool.statistics import calibration, comparing, intervals, thresholds
from cxrtool.statistics.intervals import FoldScores
from cxrtool.target import SingleLabel

TWO = SingleLabel(("a", "b"))


def in_folds(probabilities, fold_of):
    return [FoldScores(1, at, np.flatnonzero(fold_of == at), probabilities[fold_of == at]) for at in np.unique(fold_of)]


def compare(runs, labels, patients, fold_of, metric="accuracy", **kind):
    """Each run is its probabilities of the class b."""
    contenders, name = [], Measure(metric).key
    for number, scores in enumerate(runs):
        folds = in_folds(np.column_stack([1 - scores, scores]), fold_of)
        estimate = intervals.estimate(folds, labels, patients, TWO, [metric])[name]
        contenders.append(
            comparing.Contender(str(number), estimate, intervals.by_fold(folds, labels, TWO, metric, name))
        )
    return comparing.compare(list(combinations(contenders, 2)), comparing.Trial.of(folds, patients, **kind))


def test_on_an_outside_set_it_is_the_paired_t_test_over_patients():
    random = np.random.default_rng(0)
    labels, right = random.integers(2, size=400), random.random((2, 400)) < [[0.85], [0.78]]
    runs = np.where(right, labels, 1 - labels).repeat(3, 1).astype(float)
    (found,) = compare(runs, labels.repeat(3), np.arange(1200) // 3, np.zeros(1200), is_external=True)
    expected = stats.ttest_rel(*right.astype(float))
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()), abs=0.003)
    assert found.difference / found.error == pytest.approx(expected.statistic, rel=0.05)


def test_for_auc_it_is_delongs_test():
    random = np.random.default_rng(1)
    labels, shared = np.arange(600) % 2, random.normal(size=600)
    runs = [special.expit(shared + random.normal(size=600) + shift * labels) for shift in (1.6, 1.2)]
    wins = np.subtract(*((run[labels == 1, None] > run[labels == 0]).astype(float) for run in runs))
    error = np.sqrt(wins.mean(1).var(ddof=1) / 300 + wins.mean(0).var(ddof=1) / 300)
    (found,) = compare(runs, labels, np.arange(600), np.zeros(600), "auc", is_external=True)
    assert found.difference == pytest.approx(wins.mean()) and found.error == pytest.approx(error, rel=0.06)


def test_where_folds_vary_far_more_than_patients_it_is_a_widened_t_test_over_folds():
    random, fold_of = np.random.default_rng(2), np.arange(20_000) % 5
    labels = random.integers(2, size=20_000)
    right = random.random((2, 20_000)) < [np.array([0.95, 0.6, 0.9, 0.7, 0.85])[fold_of], np.full(20_000, 0.65)]
    (found,) = compare(np.where(right, labels, 1 - labels).astype(float), labels, np.arange(20_000), fold_of)
    by_fold = [[own[fold_of == at].mean() for at in range(5)] for own in right]
    corrected = stats.ttest_rel(*by_fold).statistic / np.sqrt(1.25)
    assert found.p == pytest.approx(2 * stats.t.sf(corrected, 4), rel=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_the_interval_the_p_value_and_the_verdict_agree_as_they_are_printed(seed):
    random = np.random.default_rng(seed)
    size, folds = random.integers(30, 400), random.choice([1, 3, 5])
    labels = np.arange(size) % 2
    runs = [
        special.expit(random.normal(size=size) + (labels - 0.5) * random.uniform(0, 3)) for _ in range(2 + seed % 5)
    ]
    for found in compare(runs, labels, np.arange(size), np.arange(size) // 2 % folds):
        low, high = map(float, Measure("accuracy").limits(*found.interval).split(" to "))
        printed = float(p_value(found.adjusted_p).removeprefix("< "))
        assert (low > 0 or high < 0) == (printed < 0.05) == (found.verdict != "no clear difference")
        assert (low > 0) == (found.verdict == "better") and found.p <= found.adjusted_p


def test_at_the_very_edge_the_printed_numbers_still_agree():
    edge = stats.t.isf(0.025 / 10, 7.5)
    for ratio, verdict in ((1.0001, "better"), (0.9999, "no clear difference")):
        found = comparing.Comparison("a", "b", 0.01 * edge * ratio, 0.01, 7.5, 10, False)
        low = float(Measure("accuracy").limits(*found.interval).split()[0])
        assert (found.verdict, low > 0, float(p_value(found.adjusted_p)) < 0.05) == (verdict, ratio > 1, ratio > 1)


def test_a_perfect_model_beats_one_that_always_says_the_same_and_a_copy_of_itself_does_not():
    labels = np.arange(40) % 2
    runs = [labels.astype(float), labels.astype(float), np.zeros(40)]
    same, perfect, _ = compare(runs, labels, np.arange(40), np.arange(40) // 8, "balanced_accuracy")
    assert perfect.verdict == "better" and perfect.adjusted_p < 1e-6
    assert same.verdict == "no clear difference" and same.detectable > 0.025


def test_equal_models_seldom_have_a_winner_and_a_five_point_lead_is_found():
    assert simulate(Case(wobble=UNSTEADY), 100).winner <= 0.07
    lead = simulate(Case(lead=5), 60)
    assert lead.winner >= 0.75 and lead.covered >= 0.9  # So few studies stray by up to 0.1 from the benchmark's share.


def test_shares_cannot_differ_by_more_than_the_whole():
    assert comparing.Comparison("a", "b", 0.5, 0.3, 1, 3, False, 1).interval == (-1, 1)


def test_a_difference_that_could_have_been_missed_is_found_four_times_in_five():
    found = comparing.Comparison("a", "b", 0, 0.02, 30, 3, False)
    power = stats.nct.sf(stats.t.isf(0.025 / 3, 30), 30, found.detectable / 0.02)
    assert power == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    "metric, expected", [("balanced_accuracy", 1 / 3), ("auc", 0.5), ("kappa", 0), ("accuracy", None)]
)
def test_chance_is_the_score_with_shuffled_labels(metric, expected):
    random, target = np.random.default_rng(0), SingleLabel(tuple("abc"))
    labels = random.choice(3, 300, p=[0.1, 0.2, 0.7])
    probabilities = target.probabilities(random.normal(size=(300, 3)) + 2 * np.eye(3)[labels])
    if expected is None:
        expected = np.mean([accuracy_score(random.permutation(labels), probabilities.argmax(1)) for _ in range(300)])
    found = target.by_chance(labels, probabilities, metric, Measure(metric).key)
    assert found == pytest.approx(expected, abs=0.005)


def miscalibrated(seed, slope, shift, patients=300):
    """Each patient has two images, which are alike."""
    random = np.random.default_rng(seed)
    odds = random.normal(-0.5, 2, patients)
    truth = random.random(patients) < special.expit(slope * odds + shift)
    return truth.repeat(2), special.expit(odds).repeat(2), np.arange(2 * patients) // 2


def test_the_calibration_line_is_a_logistic_regression_whose_intervals_hold():
    truth, probability, patients = miscalibrated(0, 0.5, 0.4)
    fitted = LogisticRegression(alpha=0, tol=1e-10).fit(special.logit(probability)[:, None], truth)
    assert calibration.slope(truth, probability, patients).value == pytest.approx(fitted.coef_[0, 0], abs=1e-4)
    shift = calibration.intercept(truth, probability, patients).value
    assert special.expit(special.logit(probability) + shift).mean() == pytest.approx(truth.mean())
    for function, true, settings in ((calibration.slope, 0.5, (0.5, 0.4)), (calibration.intercept, -1, (1, -1))):
        limits = np.array([function(*miscalibrated(seed, *settings)).interval for seed in range(300)])
        assert 0.92 < np.mean((limits[:, 0] < true) & (true < limits[:, 1])) < 0.98


def test_the_calibration_curve_is_scikit_learns_and_joins_sparse_bins():
    truth, probability, _ = miscalibrated(0, 1, 0, 2000)
    np.testing.assert_allclose(
        reliability(truth, probability)[::-1], calibration_curve(truth, probability, n_bins=10, strategy="uniform")
    )
    sparse = np.repeat([0.05, 0.45, 0.55, 0.95], [20, 10, 10, 5])
    np.testing.assert_allclose(reliability(sparse > 0.5, sparse), [[0.05, 0.59], [0, 0.6]])


def test_calibration_copes_with_certainty():
    truth, patients = np.arange(100) % 2 == 0, np.arange(100)
    assert np.isnan(calibration.slope(truth, truth.astype(float), patients).value)
    mostly_right = np.where(patients < 10, ~truth, truth).astype(float)
    assert calibration.slope(truth, mostly_right, patients).value == pytest.approx(np.log(9) / special.logit(1 - 1e-6))
    assert calibration.intercept(truth, np.zeros(100), patients).value == pytest.approx(special.logit(1 - 1e-6))


def test_thresholds_reach_their_sensitivity_on_average_and_know_nothing_of_their_fold():
    labels, fold_of, reached = np.arange(100) % 2, np.arange(100) // 20, []
    for seed in range(300):
        scores = np.random.default_rng(seed).normal(size=(100, 2)) + labels[:, None]
        chosen = thresholds.cross_fitted(in_folds(scores, fold_of), labels == 1, np.arange(100), 1, 0.9)
        reached.append(stats.norm.sf(np.array(chosen) - 1).mean())
    assert 0.895 < np.mean(reached) < 0.915
    scores[fold_of == 2] -= 9
    again = thresholds.cross_fitted(in_folds(scores, fold_of), labels == 1, np.arange(100), 1, 0.9)
    assert again[2] == chosen[2] and again[0] != chosen[0]
    assert np.isnan(thresholds.cross_fitted(in_folds(scores, np.zeros(100)), labels == 1, np.arange(100), 1, 0.9))
