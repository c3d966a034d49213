"""Does a paper's preprocessing help at another hospital? Each is set against the raw image, on the panel's two sets.

python -m benchmarks.preprocessing [--data DIR] [--workspace DIR] [--workers N] [MODEL]...
"""

import argparse
import tempfile
from dataclasses import dataclass, field

import cxrtool
from benchmarks.bench import data_option
from benchmarks.panel import ingest_opacity


@dataclass(frozen=True)
class Method:
    title: str
    model: str
    options: dict = field(default_factory=dict)
    without: dict = field(default_factory=lambda: {"input": "raw"})


METHODS = [
    Method("EWT modes 3 and 4", "multiscale", {"modes": [3, 4]}),
    Method("CLAHE and the homomorphic filter", "grayvic"),
    Method("The wavelet pyramid", "wmr", without={"set": {"pyramid": False}}),
    Method("Gaussian smoothing", "dws-dsvm"),
    Method("EMD without its residue", "vgg16"),
    Method("EWT modes 3 and 4", "fusion", {"input": "ewt", "modes": [3, 4]}),
    Method("CLAHE and the homomorphic filter", "fusion", {"input": "homomorphic"}),
    Method("Wavelet details", "fusion", {"input": "dwt", "modes": [2, 3, 4, 5]}),  # All five add up to the image.
    Method("Gaussian smoothing", "fusion", {"input": "gaussian"}),
    Method("EMD without its residue", "fusion", {"input": "emd"}),
]


def transfer(method, source, other, **common):
    """The AUCs on `other` without the method and with it, and their difference."""
    runs = [
        cxrtool.train(dataset=source, model=method.model, **options, **common)
        for options in (method.without, method.options)
    ]
    without, treated = (cxrtool.evaluate(run, dataset=other) for run in runs)
    with tempfile.TemporaryDirectory() as out:
        asked = {"metric": "auc", "baseline": without.name, "no_control": True, "no_heatmaps": True, "out": out}
        report = cxrtool.report([without.name, treated.name], workspace=common["workspace"], **asked)
    pair = next(row for row in report.comparisons if (row["first"], row["second"]) == (treated.name, without.name))
    difference = f"{pair['difference']:+.3f} ({pair['low']:+.3f} to {pair['high']:+.3f})"
    return f"{without.metrics['macro_auc']:.3f}", f"{treated.metrics['macro_auc']:.3f}", difference


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("--workspace", default="work/panel")
    parser.add_argument("--workers", type=int)
    parser.add_argument("models", nargs="*", choices=sorted({each.model for each in METHODS}), metavar="MODEL")
    options = parser.parse_args()
    ingest_opacity(options.data, options.workspace)
    cxrtool.ingest(options.data / "kermany.zip", workspace=options.workspace)
    print("| Method | Model | Trained on | Without | With | Difference |")
    for method in METHODS:
        if options.models and method.model not in options.models:
            continue
        for source, other in (("opacity", "kermany"), ("kermany", "opacity")):
            cells = transfer(method, source, other, workspace=options.workspace, workers=options.workers)
            print(f"| {method.title} | `{method.model}` | {source} | {' | '.join(cells)} |", flush=True)
