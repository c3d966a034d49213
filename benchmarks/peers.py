"""Each stage beside its peer, in one run, on real images, with a check that both give the same answer.

python -m benchmarks.peers [--data DIR] [ROW]...
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import backbones, commands, decompositions, predicting, timing, training
from benchmarks.bench import Bench, data_option

ROWS = {
    "ewt": decompositions.wavelets,
    "emd": decompositions.sifting,
    "ingest": commands.ingest,
    "again": commands.again,
    "features": backbones.features,
    "predict": predicting.predict,
    "fusion": predicting.first_fusion,
    "one-file": predicting.one_file,
    "explain": predicting.explain,
    "training": training.training,
    "schedule": training.schedule,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    options = parser.parse_args()
    if not (options.data / "dataset-a.zip").exists() or set(options.rows) - set(ROWS):
        parser.error(f"--data must hold dataset-a.zip and the other sets, and a row is one of {', '.join(ROWS)}.")
    timing.ENVIRONMENT["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    print("| Work | Peer | cxrtool | Ratio | Check |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.data, Path(scratch))
        for name in options.rows or ROWS:
            ROWS[name](bench)
