"""Each stage beside its peer, in one run, on real images, with a check that both give the same answer.

python -m benchmarks.peers [--data DIR] [ROW]...
"""

import argparse
import json
import os
import tempfile
import zipfile
from functools import cached_property
from pathlib import Path

import numpy as np
import pyewt
from scipy.interpolate import RBFInterpolator
from sklearn.metrics import balanced_accuracy_score
from threadpoolctl import threadpool_limits

import cxrtool
from benchmarks import scripts, timing
from cxrtool.backends import loading
from cxrtool.decompositions import emd, ewt
from cxrtool.imaging.resize import to_squares
from cxrtool.runs.run import Run
from cxrtool.store.workspace import Workspace
from cxrtool.training.choosing import choose
from cxrtool.training.options import RecipeOptions


def row(work, peer, ours, check):
    print(f"| {work} | {peer:.3g} s | {ours:.3g} s | {peer / ours:.1f}x | {check} |", flush=True)


def agree(first, second, tolerance):
    difference = float(np.abs(first - second).max())
    if not difference <= tolerance:
        raise SystemExit(f"The answers differ by {difference}, over {tolerance}.")
    return f"differ by {difference:.0e}"


class Bench:
    def __init__(self, data, folder, device="cpu"):
        self.data, self.folder, self.device = data, folder, device
        self.work = folder / "work"
        self.ingest_a = ["ingest", data / "dataset-a.zip", "--labels", data / "dataset-a.csv"]

    @cached_property
    def dataset(self):
        timing.tool(self.work, *self.ingest_a)
        return cxrtool.load_dataset(workspace=self.work)

    @cached_property
    def full_size(self):
        """1,000 files. Copies decode as slowly as distinct files do, and ingest decodes each."""
        folder = self.folder / "full-size"
        with zipfile.ZipFile(self.data / "full-size.zip") as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
            for at in range(1000):
                path = folder / "ab"[at % len(names) % 2] / f"{at:04}{Path(names[at % len(names)]).suffix}"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.read(names[at % len(names)]))
        os.sync()
        return folder

    def script(self, *arguments):
        return timing.command(scripts.__file__, *arguments).seconds

    def train_both(self, model, modes, options, peer_epochs=None):
        """Ours with `options`, then the paper's recipe in plain Keras on the same folds."""
        recipe = choose(RecipeOptions(model, modes=tuple(modes), protocol="paper")).recipe
        method = recipe.input.method
        images = cxrtool.decompose(to_squares(self.dataset.images(), recipe.input.size), method)[
            ..., np.array(recipe.input.modes) - 1
        ]
        timing.tool(self.work, "decompose", "--method", method)
        ours = timing.tool(
            self.work,
            "train",
            "--model",
            model,
            "--device",
            self.device,
            *(f"--modes={mode}" for mode in modes),
            *options,
        )
        result = json.loads(ours.output)
        split = Run.named(Workspace.open(self.work), result["run"]).split
        folds = np.full(len(images), -1)
        for _, fold in split.places:
            folds[split.rows(1, fold)[1]] = fold - 1
        settings = {"epochs": peer_epochs or recipe.settings["epochs"], "validation": recipe.settings["validation"]}
        np.savez(self.folder / "job.npz", images=images, labels=split.labels, folds=folds, **settings)
        loading.backend()
        import keras

        from cxrtool.models.build import build_listed

        keras.utils.set_random_seed(0)
        build_listed(recipe.spec, images.shape[1:], len(split.target.classes), recipe.settings).save(
            self.folder / "untrained.keras"
        )
        seconds = self.script("fit", *(self.folder / name for name in ("job.npz", "untrained.keras", "predicted.npy")))
        theirs = balanced_accuracy_score(split.labels[folds >= 0], np.load(self.folder / "predicted.npy")[folds >= 0])
        return seconds, ours.seconds, theirs, result["balanced_accuracy"]

    def training(self):
        peer, ours, theirs, own = self.train_both("multiscale", ["1", "2"], ["--protocol", "paper", "--epochs", 15], 15)
        row("5-fold `multiscale`, same network, 15 epochs", peer, ours, f"balanced accuracy {theirs:.1%} and {own:.1%}")

    def schedule(self):
        for model, modes in {"multiscale": ["1", "2"], "grayvic": []}.items():
            peer, ours, theirs, own = self.train_both(model, modes, ["--holdout", 0.4])
            reached = "reached" if own >= theirs else "NOT reached"
            row(
                f"Default `{model}` against the paper's recipe",
                peer,
                ours,
                f"its {theirs:.1%} {reached}, with {own:.1%}",
            )

    def ewt(self):
        images, bank = to_squares(self.dataset.images(), 64), ewt.filter_bank(64, 64, ewt.BOUNDARIES)
        with timing.one_core():
            ours, found = timing.call(lambda: cxrtool.decompose(images, "ewt"), 5)
            full = np.real(pyewt.ewt2d_lp_filterbank(np.array(ewt.BOUNDARIES), 64, 64))
            peers = {
                "`fft2` with pyewt's filters": lambda: np.stack(
                    [np.fft.ifft2(np.fft.fft2(each) * full).real for each in images]
                ),
                "a tuned float32 `rfft2` loop": lambda: np.moveaxis(scripts.ewt_loop(images, bank), -1, 1),
            }
            for name, function in peers.items():
                peer, expected = timing.call(function, 5)
                check = agree(np.moveaxis(found, -1, 1), expected, 1e-5)
                row(f"EWT of {len(images):,} images, one core, against {name}", peer, ours, check)

    def emd(self):
        def with_scipy(shape, points, heights):
            return RBFInterpolator(points, heights)(np.indices(shape).reshape(2, -1).T).reshape(shape)

        timing.tool(self.folder / "ct", "ingest", self.data / "sars-cov-2-ct.zip", "--per-class", 1, "--size", 224)
        sets = {
            "X-rays": self.dataset.images(slice(3)),
            "CT slices": cxrtool.load_dataset(workspace=self.folder / "ct").images(),
        }
        for name, images in sets.items():
            units = [(image - image.min()) / np.ptp(image) for image in to_squares(images, 224).astype(float)]
            with threadpool_limits(1):
                ours, found = timing.call(lambda units=units: [emd.sift(unit, 6, 3, 0.01) for unit in units], 2)
                peer, expected = timing.call(
                    lambda units=units: [emd.sift(unit, 6, 3, 0.01, with_scipy) for unit in units]
                )
            row(
                f"2-D EMD of {len(units)} {name} at 224 px, one core",
                peer,
                ours,
                agree(np.concatenate(found), np.concatenate(expected), 1e-3),
            )

    def ingest(self):
        folder = self.full_size
        peer = min(self.script("ingest", folder, self.folder / "read.npy") for _ in range(2))
        ours = min(timing.tool(self.folder / f"ingest{at}", "ingest", folder).seconds for at in range(2))
        dataset = cxrtool.load_dataset(workspace=self.folder / "ingest0")
        order = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
        expected = np.load(self.folder / "read.npy")[[order.index(file) for file in dataset.samples["file"]]] / 255
        row(
            "Ingest of 1,000 full-size PNG and JPEG files",
            peer,
            ours,
            "on average " + agree(np.abs(dataset.images() - expected).mean((1, 2)), 0, 0.004),
        )

    def again(self):
        train = ["train", "--modes", "1,2", "--epochs", 1]
        for arguments in (
            ["ingest", self.data / "dataset-b.zip"],
            ["decompose"],
            [*train, "--holdout", 0.2],
            ["report"],
            ["audit"],
        ):
            first = timing.tool(self.folder / "again", *arguments)
            second = min(
                (timing.tool(self.folder / "again", *arguments) for _ in range(3)), key=lambda timed: timed.seconds
            )
            results = [
                {key: value for key, value in json.loads(each.output).items() if key not in ("cached", "decomposed")}
                for each in (first, second)
            ]
            if results[0] != results[1]:
                raise SystemExit(f"{arguments[0]} gave another result.")
            row(f"`{arguments[0]}` again, 9,000 images", first.seconds, second.seconds, "same output")

    def predict(self):
        dataset = self.dataset
        timing.tool(self.work, "train", "--modes", "1,2", "--epochs", 1, "--name", "quick")
        model = cxrtool.load_run("quick", self.work)
        normalisation = [[fold.normalisation.mean, fold.normalisation.deviation] for fold in model.record.folds]
        np.savez(
            self.folder / "constants.npz", bank=ewt.filter_bank(64, 64, ewt.BOUNDARIES)[:2], normalisation=normalisation
        )
        networks = [locate() for locate in model.parts.files.values()]
        with zipfile.ZipFile(self.data / "dataset-a.zip") as archive:
            archive.extractall(self.folder / "small", dataset.samples["file"][:1000])
        for name, folder in {"full-size": self.full_size, "256 px": self.folder / "small"}.items():
            peer = self.script("predict", folder, self.folder / "constants.npz", self.folder / "p.npy", *networks)
            ours = timing.tool(self.work, "predict", "quick", folder)
            rows = sorted(json.loads(ours.output)["predictions"], key=lambda each: Path(each["file"]))
            found = np.array([[each[f"p_{label}"] for label in model.classes] for each in rows])
            row(
                f"`predict` on 1,000 {name} files, 5 folds",
                peer,
                ours.seconds,
                agree(found, np.load(self.folder / "p.npy"), 0.03),
            )


ROWS = ("ewt", "emd", "ingest", "again", "predict", "training", "schedule")


def data_option(parser):
    default = Path(os.environ.get("CXRTOOL_DATA", "../shared/data"))
    parser.add_argument(
        "--data",
        type=lambda text: Path(text).resolve(),
        default=str(default),
        help="The folder that docs/speed.md describes.",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    options = parser.parse_args()
    if not (options.data / "dataset-a.zip").exists() or set(options.rows) - set(ROWS):
        parser.error(f"--data must hold dataset-a.zip and the other sets, and a row is one of {', '.join(ROWS)}.")
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    print("| Work | Peer | cxrtool | Ratio | Check |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.data, Path(scratch))
        for name in options.rows or ROWS:
            getattr(bench, name)()
