"""Every model on a GPU: its accuracy against the CPU's, and the speed against plain Keras `fit` there.

python -m benchmarks.gpu [--data DIR] [MODEL]...
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks import timing
from benchmarks.peers import Bench, data_option, row
from cxrtool.models.registry import MODELS

_MOST_GAP = 0.06  # About what two seeds differ by on one hold-out.

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("models", nargs="*", default=list(MODELS))
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.data, Path(scratch), options.device)
        for model in options.models:
            scores = []
            # A workspace each, as a fold that one device has trained is cached for the other.
            for name, device in {"tested": options.device, "reference": "cpu"}.items():
                timing.tool(bench.folder / name, *bench.ingest_a)
                try:
                    timed = timing.tool(
                        bench.folder / name, "train", "--model", model, "--holdout", 0.4, "--device", device
                    )
                except RuntimeError as error:
                    print(error)
                    break
                scores.append(json.loads(timed.output)["balanced_accuracy"])
                print(f"{model} on {device}: {scores[-1]:.1%} in {timed.seconds:.0f} s", flush=True)
            if len(scores) < 2 or abs(scores[0] - scores[1]) > _MOST_GAP:
                failed.append(model)
        for model in {"multiscale", "grayvic"} & set(options.models):
            peer, ours, theirs, own = bench.train_both(model, [], ["--protocol", "paper"])
            row(f"5-fold `{model}`, the paper's recipe", peer, ours, f"balanced accuracy {theirs:.1%} and {own:.1%}")
    raise SystemExit(f"Failed, or far from the CPU: {', '.join(failed)}" if failed else 0)
