"""Baselines that see no detail of the lungs. What they score, a model can score without it too."""

import numpy as np

from cxrtool.imaging.formats import FORMATS
from cxrtool.imaging.resize import to_squares
from cxrtool.store.dataset_record import Samples
from cxrtool.store.shards import in_batches
from cxrtool.target import MultiLabel, Target

CONTROL = "lungs_removed"
DESCRIPTIONS = {
    "border": "the border alone (the outer 3 pixels of a 32 x 32 thumbnail)",
    "thumbnail": "an 8 x 8 thumbnail",
    "file_properties": "file properties alone (width, height, aspect ratio, bytes and format)",
    CONTROL: "the image with its lungs blanked",
}
_MOST_TRAINING_IMAGES = 20_000
_ENOUGH_WITHOUT_A_FINDING = 2000
_CONTROL_PENALTY = 100


def features(small: np.ndarray, samples: Samples) -> dict[str, np.ndarray]:
    """Each baseline's view of the samples, from their 32 x 32 thumbnails."""
    border = np.ones((32, 32), bool)
    border[3:-3, 3:-3] = False
    width, height, size = np.array([samples["width"], samples["height"], samples["bytes"]], float)
    formats = np.array(samples["format"])
    return {
        "border": small[:, border],
        "thumbnail": to_squares(small, 8).reshape(len(small), -1),
        "file_properties": np.column_stack(
            [width, height, width / height, size, size / (width * height), formats[:, None] == np.array(FORMATS)]
        ),
    }


def predict(
    name: str, target: Target, features: np.ndarray, rows: np.ndarray, labels: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """Probabilities for `test`, from a baseline fitted on these rows with the classes weighted equally."""
    if not isinstance(target, MultiLabel):
        return _predict(name, features, rows, labels, test, _MOST_TRAINING_IMAGES // (labels.max() + 1))
    probabilities = np.full((len(test), len(target.classes)), 0.5)
    for each in target.one_by_one(labels):
        # A rare finding's baseline gains nothing from ever more images without it, which would take most of the time.
        most = min(max(_ENOUGH_WITHOUT_A_FINDING, 5 * each.labels.sum()), _MOST_TRAINING_IMAGES // 2)
        probabilities[:, each.column] = _predict(name, features, rows[each.rows], each.labels, test, most)[:, 1]
    return probabilities


def _predict(
    name: str, features: np.ndarray, rows: np.ndarray, labels: np.ndarray, test: np.ndarray, most_a_class: int
) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    classes = labels.max() + 1
    random = np.random.default_rng(0)
    kept = np.concatenate(
        [random.permutation(np.flatnonzero(labels == label))[:most_a_class] for label in range(classes)]
    )
    training, labels = features[rows[kept]], labels[kept]
    mean, spread = 0, 1
    if name in ("thumbnail", CONTROL):
        mean, spread = training.mean(0), training.std(0) + 1e-6
        training -= mean  # In place, as the control's features are large.
        training /= spread
        alpha, solver = (_CONTROL_PENALTY, "lbfgs") if name == CONTROL else (10, "newton-cholesky")
        model = LogisticRegression(alpha=alpha, class_weight="balanced", solver=solver, max_iter=1000)
    elif name == "border":
        # Boosting is the stronger on pixels, and a weak shortcut would flatter the models.
        model = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=50,
            max_bins=32,
            min_samples_leaf=int(np.clip(len(labels) // 30, 2, 20)),
            early_stopping=False,
            class_weight="balanced",
            random_state=0,
        )
    else:  # Leaves stay mixed, so that the weights count.
        model = RandomForestClassifier(30, min_samples_leaf=3, class_weight="balanced", random_state=0)
    model.fit(training, labels)
    return np.vstack([model.predict_proba((batch - mean) / spread) for batch in in_batches(test, 4096)])
