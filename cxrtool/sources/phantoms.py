"""Synthetic chest phantoms. They prove that a pipeline runs, and say nothing about accuracy."""

from pathlib import Path

import cv2
import numpy as np

from cxrtool.errors import UsageError

CLASSES = ("clear", "diffuse", "focal")


def draw(label: str, random: np.random.Generator, size: int = 128) -> tuple[np.ndarray, tuple[float, float]]:
    """A uint8 phantom, and the (row, column) in 0..1 where a `focal` one has its lesion."""
    y, x = np.mgrid[0 : 1 : size * 1j, 0 : 1 : size * 1j]

    def ellipse(row: float, column: float, height: float, width: float, edge: float = 8) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(edge * (1 - np.hypot((y - row) / height, (x - column) / width)))

    def texture(grain: float) -> np.ndarray:
        noise = cv2.GaussianBlur(random.normal(size=(size, size)), (0, 0), grain * size)
        return noise / noise.std()

    middle, gap, top = random.normal([0.5, 0.19, 0.47], [0.015, 0.01, 0.02])
    lungs = sum(ellipse(top, middle + side * gap, random.normal(0.3, 0.015), 0.14) for side in (-1, 1))
    ribs = np.sin(random.normal(48, 3) * (y - 0.9 * (x - middle) ** 2) + random.uniform(0, 6.3))
    image = 0.68 * ellipse(0.55, middle, 0.7, 0.45) + lungs * (0.04 * ribs - 0.42) + 0.025 * texture(0.02)
    image += 0.2 * ellipse(0.63, middle + 0.07, 0.13, 0.12, 4)
    lesion = (top + random.uniform(-0.17, 0.12), middle + random.choice([-1, 1]) * gap)
    if label == "focal":
        image += random.uniform(0.35, 0.5) * ellipse(*lesion, 0.06, 0.06, 3)
    if label == "diffuse":
        image += lungs * random.uniform(0.5, 1) * (0.1 + 0.06 * texture(0.012))
    image = random.uniform(0.85, 1.1) * image + 0.06 + random.normal(0, 0.01, image.shape)
    return np.rint(255 * image.clip(0, 1)).astype(np.uint8), lesion


def write(folder: Path, per_class: int, seed: int = 0) -> None:
    """Class folders, and a table that gives every two images a patient."""
    random = np.random.default_rng(seed)
    cohort = f"seed{seed}-" if seed else ""  # Equal ids would mean the same people.
    patients = {
        f"{label}/{label}-{index:04}.png": f"{cohort}{label}-{index // 2}"
        for label in CLASSES
        for index in range(per_class)
    }
    files = {name: cv2.imencode(".png", draw(name.partition("/")[0], random)[0])[1].tobytes() for name in patients}
    files["patients.csv"] = "".join(
        f"{name},{patient}\n" for name, patient in {"file": "patient", **patients}.items()
    ).encode()
    for path in folder.rglob("[!.]*"):
        if path.is_file() and files.get(path.relative_to(folder).as_posix()) != path.read_bytes():
            raise UsageError(f"{folder} holds other files, such as {path.name}. Name an empty folder for the phantoms.")
    for name, content in files.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
