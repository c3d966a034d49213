"""The two shipped networks on images that they never saw: the lung masks' overlap, and what `predict` refuses.

python -m benchmarks.anatomy [--data DIR] [--pictures DIR]
"""

import argparse
import zipfile
from pathlib import Path

import cv2
import numpy as np

import cxrtool
from benchmarks import timing
from benchmarks.bench import data_option
from cxrtool import parallel
from cxrtool.anatomy.kinds import Kind
from cxrtool.anatomy.recogniser import refusal
from cxrtool.imaging.resize import to_square
from scripts.shipped import archives


def bordered(image, shade=1):
    return np.pad(image, len(image) // 6, constant_values=shade)


def resized(image, scale):
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def tilted(image):
    return cv2.warpAffine(
        image, cv2.getRotationMatrix2D((image.shape[1] / 2, len(image) / 2), 12, 1), image.shape[::-1]
    )


# What is done to the image, and to its mask.
CHANGES = {
    "unchanged": (np.copy, np.copy),
    "with a white border": (bordered, lambda mask: bordered(mask, 0)),
    "at a quarter of the size": (lambda image: resized(image, 0.25),) * 2,
    "at six times the size": (lambda image: resized(image, 6),) * 2,
    "tilted by 12 degrees": (tilted, tilted),
    "washed out": (lambda image: 0.5 + 0.3 * image**0.5, np.copy),
}


def radiologists(data):
    def read(name):
        return cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_GRAYSCALE) / np.float32(255)

    with zipfile.ZipFile(data / "cohen-masks.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.startswith("test/images/test"))
        return [(read(name), read(f"test/masks/{Path(name).stem}.png")) for name in names]


def masks(pairs):
    print(f"| The radiologists' {len(pairs)} images | Dice | The least | Lung kept |\n|---|---|---|---|")
    for title, (change, change_mask) in CHANGES.items():
        scores = []
        for image, mask in pairs:
            found, truth = cxrtool.segment(change(image)[None])[0], change_mask(mask) > 0.5
            both = np.sum(found & truth)
            scores.append((2 * both / (found.sum() + truth.sum()), both / truth.sum()))
        dice, kept = np.transpose(scores)
        print(f"| {title} | {dice.mean():.3f} | {dice.min():.3f} | {kept.mean():.3f} |", flush=True)


def readable(folder):
    for path in sorted(folder.rglob("*.*")):
        try:
            yield to_square(cxrtool.read_image(path), archives.SIDE)
        except cxrtool.CxrError:
            continue


def refusals(data, pictures):
    random = np.random.default_rng(0)
    adults = archives.pictures(data / "cohen-masks.zip", "test/images/") / np.float32(255)
    radiography = archives.pictures(data / "dataset-b.zip", "COVID/") / np.float32(255)
    slices = archives.pictures(data / "covid-ct.zip") / np.float32(255)
    unseen = np.concatenate([adults, radiography[::10]])
    groups = {
        "X-rays: the radiologists' images": adults,
        "X-rays: dataset B, COVID-19": radiography,
        "X-rays: dataset B, normal": archives.pictures(data / "dataset-b.zip", "Normal/") / np.float32(255),
        "X-rays: dataset B, pneumonia": archives.pictures(data / "dataset-b.zip", "Pneumonia/") / np.float32(255),
        "CT slices: COVID-CT": slices,
        "Lateral X-rays": archives.cohen_views(data, ("L",), held_out=True) / np.float32(255),
        "Inverted X-rays": 1 - unseen,
        "X-rays on their side or upside down": [np.rot90(image, 1 + at % 3).copy() for at, image in enumerate(unseen)],
        "Noise": [to_square(random.random((side, side), np.float32), 256) for side in range(8, 408, 4)],
        "Other pictures": list(readable(pictures)) if pictures else [],
    }
    print("| Pictures | Number | Refused by an X-ray model | By a CT model |\n|---|---|---|---|")
    for title, images in groups.items():
        if len(images):
            shares = (f"{refused(images, kind):.2%}" for kind in (Kind.FRONTAL, Kind.CT))
            print(f"| {title} | {len(images):,} | {' | '.join(shares)} |", flush=True)


def refused(images, kind):
    return np.mean([bool(reason) for reason in parallel.thread_map(lambda image: refusal(image, [kind]), images)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data_option(parser)
    parser.add_argument("--pictures", type=Path, help="A folder of photographs and other pictures that are no chest's.")
    options = parser.parse_args()
    pairs = radiologists(options.data)
    masks(pairs)
    refusals(options.data, options.pictures)
    squares = np.stack([to_square(image, 256) for image, _ in pairs] * 10)
    print(f"cxrtool.segment of {len(squares)} images: {timing.call(lambda: cxrtool.segment(squares))[0]:.1f} s")
