"""Every metric, by name. A function is named as `module:function` in this package, and takes `Outcomes`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MetricSpec:
    title: str
    by_class: str  # Gives (B, classes): each class against the rest.
    overall: str | None = None  # Gives (B,). Without it, the mean over classes is reported as macro_NAME.
    is_headline: bool = False  # It stands in the ranking, and so not in the tables of all other metrics.


METRICS = {
    "accuracy": MetricSpec("Accuracy", "rates:accuracy_by_class", "rates:accuracy", is_headline=True),
    "balanced_accuracy": MetricSpec(
        "Balanced accuracy", "rates:balanced_accuracy_by_class", "rates:balanced_accuracy", is_headline=True
    ),
    "sensitivity": MetricSpec("Sensitivity", "rates:sensitivity"),
    "specificity": MetricSpec("Specificity", "rates:specificity"),
    "precision": MetricSpec("Precision", "rates:precision"),
    "f1": MetricSpec("F1", "rates:f1"),
    "f2": MetricSpec("F2", "rates:f2"),
    "miss_rate": MetricSpec("Miss rate", "rates:miss_rate"),
    "auc": MetricSpec("AUC", "auc:auc"),
    "kappa": MetricSpec("Kappa", "agreement:kappa_by_class", "agreement:kappa"),
    "mcc": MetricSpec("MCC", "agreement:mcc_by_class", "agreement:mcc"),
}


def overall_name(metric: str) -> str:
    return metric if METRICS[metric].overall else f"macro_{metric}"


def of_class(metric: str, name: str) -> str:
    return f"{metric}[{name}]"
