"""Every backbone against its own implementation in timm or transformers, on real X-rays.

python -m benchmarks.backbones [--data DIR] [BACKBONE]...
"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import cxrtool
from benchmarks import timing
from benchmarks.bench import ROOT, Bench, agree, data_option, row
from cxrtool.imaging.resize import to_squares
from cxrtool.models import hub
from cxrtool.models.finding import find_backbone
from cxrtool.models.frozen import Extractor
from cxrtool.models.obtaining import obtain
from cxrtool.models.registry import BACKBONES, MODELS
from cxrtool.preprocessing.features import frozen_network
from cxrtool.store.workspace import Workspace


def theirs_and_ours(bench, name, images, timed=""):
    """PyTorch's features and times, our extractor, and whether its weights are the published ones."""
    source, weights = BACKBONES[name].hub if name in BACKBONES else name, ""
    try:
        hub.download(source, hub.WEIGHTS_FILE)
    except hub.NotDownloaded:
        weights = str(bench.folder / "random.safetensors")
    np.save(given := bench.folder / "images.npy", images)
    script, out = Path(__file__).with_name("with_torch.py"), bench.folder / "torch.npz"
    timing.command(script, name, source, given, out, weights, timed, python=ROOT / ".venv/peers/bin/python")
    workspace = Workspace.open(bench.work)
    backbone, _ = obtain(*find_backbone(name, weights, None), workspace, [])
    return dict(np.load(out)), Extractor(backbone, backbone.file(workspace), images.shape[1], 2), not weights


def features(bench):
    """The peer is timm at its fastest of two batch sizes and two memory layouts."""
    images = to_squares(bench.dataset.images(slice(64)), 224)
    for name in ("dinov2_small_inner", "densenet121", "efficientnet_b0", "resnet50", "vgg16"):
        theirs, extractor, _ = theirs_and_ours(bench, name, images, "timed")
        network, expected = extractor.as_graph(), theirs["features"]
        ours, found = timing.call(partial(network, images[..., None]), 3)
        check = agree(found / np.ptp(expected), expected / np.ptp(expected), 1e-4)
        plain = f"{check}; {theirs['seconds'][0] / ours:.1f}x timm in plain batches of 16"
        row(f"Features of {len(images)} images, `{name}`", theirs["seconds"].min(), ours, plain)
        if [name] == MODELS["fusion"].network["backbone"]:
            network = replace(extractor, zones=True, patches=0.75).as_graph()
            ours, _ = timing.call(partial(network, np.stack([images, cxrtool.segment(images)], -1)), 3)
            row("The same with `patches=0.75`", theirs["seconds"].min(), ours, "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("names", nargs="*", metavar="BACKBONE", default=[*BACKBONES, "facebook/dinov2-small"])
    options = parser.parse_args()
    print("| Backbone | Weights | On ONNX Runtime, as a share of the range | On Keras |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.data, Path(scratch))
        images = to_squares(bench.dataset.images(slice(3)), 224)
        for name in options.names:
            theirs, extractor, is_published = theirs_and_ours(bench, name, images)
            found = (frozen_network(extractor, on_keras)(images[..., None]) for on_keras in (False, True))
            span = np.ptp(theirs["features"])
            checks = " | ".join(agree(each / span, theirs["features"] / span, 1e-4) for each in found)
            print(f"| `{name}` | {'Published' if is_published else 'Random'} | {checks} |", flush=True)
