"""The peers: what a competent user would write with OpenCV, NumPy and Keras. Each runs as its own process."""

import sys
from pathlib import Path

import numpy as np


def ewt_loop(images, bank):
    return np.stack([np.fft.irfft2(np.fft.rfft2(image) * bank, image.shape) for image in images]).transpose(0, 2, 3, 1)


def read(folder):
    import cv2

    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return np.stack(
        [
            cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (256, 256), interpolation=cv2.INTER_AREA)
            for path in paths
        ]
    )


def ingest(folder, out):
    np.save(out, read(folder))


def fit(job, network, out):
    """`network` is an untrained file of stock Keras layers, so both sides train the same one."""
    import keras

    job = dict(np.load(job))
    images, labels = job["images"], job["labels"]
    predicted = np.full(len(labels), -1)
    for fold in range(job["folds"].max() + 1):
        keras.utils.set_random_seed(fold)
        test = job["folds"] == fold
        training = np.random.default_rng(fold).permutation(np.flatnonzero(~test))
        standard = (images - images[training].mean((0, 1, 2), dtype=float)) / images[training].std(
            (0, 1, 2), dtype=float
        )
        standard = standard.astype("float32")
        model = keras.saving.load_model(network)
        model.compile(keras.optimizers.Adam(1e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(
            standard[training],
            labels[training],
            64,
            int(job["epochs"]),
            verbose=0,
            validation_split=float(job["validation"]),
        )
        predicted[test] = model.predict(standard[test], 64, verbose=0).argmax(1)
    np.save(out, predicted)


def predict(folder, constants, out, *networks):
    import cv2
    import keras

    constants = np.load(constants)
    small = [cv2.resize(image / np.float32(255), (64, 64), interpolation=cv2.INTER_AREA) for image in read(folder)]
    modes = ewt_loop(small, constants["bank"])
    logits = [
        keras.saving.load_model(network).predict((modes - mean) / deviation, 64, verbose=0)
        for network, (mean, deviation) in zip(networks, constants["normalisation"])
    ]
    np.save(out, np.mean([keras.ops.softmax(each) for each in logits], 0))


if __name__ == "__main__":
    {"ingest": ingest, "fit": fit, "predict": predict}[sys.argv[1]](*sys.argv[2:])
