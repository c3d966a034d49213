"""Every metric, by name. A function is named as `module:function` in this package, and takes `Outcomes`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MetricSpec:
    title: str  # As it reads inside a sentence.
    by_class: str  # Gives (B, classes): each class against the rest.
    overall: str | None = None  # Gives (B,) where each image has one class. Otherwise it is the mean over classes.
    is_share: bool = True  # It is shown in percent, and the others as decimals.
    is_of_positive: bool = False  # As an endpoint, its bare name means the positive class.
    lower_is_better: bool = False


METRICS = {
    "accuracy": MetricSpec("accuracy", "rates:accuracy_by_class", "rates:accuracy"),
    "balanced_accuracy": MetricSpec("balanced accuracy", "rates:balanced_accuracy_by_class", "rates:balanced_accuracy"),
    "sensitivity": MetricSpec("sensitivity", "rates:sensitivity", is_of_positive=True),
    "specificity": MetricSpec("specificity", "rates:specificity", is_of_positive=True),
    "precision": MetricSpec("PPV", "rates:precision", is_of_positive=True),
    "npv": MetricSpec("NPV", "rates:npv", is_of_positive=True),
    "f1": MetricSpec("F1", "rates:f1"),
    "f2": MetricSpec("F2", "rates:f2"),
    "miss_rate": MetricSpec("miss rate", "rates:miss_rate", is_of_positive=True, lower_is_better=True),
    "auc": MetricSpec("AUC", "auc:auc", is_share=False),
    "average_precision": MetricSpec("average precision", "auc:average_precision", is_share=False),
    "kappa": MetricSpec("kappa", "agreement:kappa_by_class", "agreement:kappa", is_share=False),
    "mcc": MetricSpec("MCC", "agreement:mcc_by_class", "agreement:mcc", is_share=False),
    "brier": MetricSpec("Brier score", "brier:brier", is_share=False, lower_is_better=True),
}


def overall_name(metric: str) -> str:
    return metric if METRICS[metric].overall else f"macro_{metric}"


def of_class(metric: str, name: str) -> str:
    return f"{metric}[{name}]"
