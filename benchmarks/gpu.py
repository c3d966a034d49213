"""Models on a GPU against the same on the CPU, and the speed against plain Keras `fit` on that GPU.

python -m benchmarks.gpu [--data DIR] [--set KEY=VALUE]... [MODEL]...
python -m benchmarks.gpu [--data DIR] --speed [MODEL]...
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import cxrtool
from benchmarks import timing
from benchmarks.bench import Bench, data_option, row
from benchmarks.training import train_both
from cxrtool.models.registry import MODELS
from cxrtool.runs.run import Run
from cxrtool.store.workspace import Workspace

_MOST_GAP = 0.06  # About what two seeds differ by on one hold-out.


def check(bench, model, settings):
    """Whether two runs on the GPU are equal, ONNX Runtime reproduces their scores, and the CPU does as well."""

    def train(place):
        # A workspace each, as a fold that one device has trained is cached for the other.
        work, device = bench.folder / model / place[0], place[1]
        timing.tool(work, *bench.ingest_a)
        timed = timing.tool(
            work, "train", "--model", model, "--holdout", 0.4, "--name", "run", "--device", device, *settings
        )
        print(f"{model} on {device}: {timed.seconds:.0f} s", file=sys.stderr, flush=True)
        rows, scores = Run.named(Workspace.open(work), "run").folds[0].scores()
        return json.loads(timed.output), rows, scores["probabilities"]

    with ThreadPoolExecutor() as pool:
        places = {"first": bench.device, "second": bench.device, "reference": "cpu"}
        (tested, rows, scores), (_, _, again), (reference, _, on_cpu) = pool.map(train, places.items())
    work = bench.folder / model / "first"
    predicted = cxrtool.load_run("run", work).predict(
        cxrtool.load_dataset(workspace=work).images(rows[:64]), force=True
    )
    is_repeatable, error = np.array_equal(scores, again), np.abs(predicted - scores[:64]).max()
    accuracies = tested["balanced_accuracy"], reference["balanced_accuracy"]
    cells = [model, *tested["devices"], *(f"{each:.1%}" for each in accuracies), f"{np.abs(scores - on_cpu).max():.0e}"]
    print(f"| {' | '.join(cells)} | {is_repeatable} | {error:.0e} |", flush=True)
    return is_repeatable and error < 1e-3 and abs(accuracies[0] - accuracies[1]) <= _MOST_GAP


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("models", nargs="*")
    options = parser.parse_args()
    timing.ENVIRONMENT["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    with tempfile.TemporaryDirectory() as scratch:
        bench, settings = Bench(options.data, Path(scratch), options.device), [f"--set={each}" for each in options.set]
        if options.speed:
            for model in options.models or ("multiscale", "grayvic"):
                peer, ours, theirs, own = train_both(bench, model, [], ["--protocol", "paper", *settings])
                row(
                    f"5-fold `{model}`, the paper's recipe", peer, ours, f"balanced accuracy {theirs:.1%} and {own:.1%}"
                )
        else:
            print("| Model | Device | Balanced accuracy | On the CPU | Scores differ | Repeats | `predict` differs |")
            if failed := [model for model in options.models or MODELS if not check(bench, model, settings)]:
                raise SystemExit(f"Not repeatable, or far from the CPU: {', '.join(failed)}")
