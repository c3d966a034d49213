"""Images for people to look at."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cxrtool.imaging.resize import to_square

PREVIEW_MARK = "A preview by cxrtool decompose"  # In the file's metadata, by which a later preview may replace it.


@dataclass(frozen=True)
class Picture:
    uri: str
    caption: str
    file: str = ""


@dataclass(frozen=True)
class Heatmaps:
    run: str = ""
    pictures: Sequence[Picture] = ()
    why_none: str = ""


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail_uri(image: np.ndarray) -> str:
    return data_uri(cv2.imencode(".jpg", np.rint(255 * to_square(image, 192)).astype(np.uint8))[1].tobytes(), "jpeg")


def preview(
    images: np.ndarray,
    components: np.ndarray,
    labels: Sequence[str],
    titles: Sequence[str],
    spectrum: tuple[np.ndarray, np.ndarray, Sequence[float]] | None,
    format: str,
) -> bytes:
    """A row for each image beside its components, and below them a spectrum with its boundaries."""
    from matplotlib.figure import Figure

    from cxrtool.reporting.drawing import style

    columns, heights = 1 + len(titles), [1.0] * len(images) + [1.4] * bool(spectrum)
    with style():
        figure = Figure((0.3 + 1.4 * max(columns, 3), 1.4 * sum(heights) + 0.2), dpi=130, layout="constrained")
        grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        for row, (image, parts) in enumerate(zip(images, components)):
            for column, plane in enumerate([image, *np.moveaxis(parts, -1, 0)]):
                axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[], frame_on=False)
                low, high = np.percentile(plane, [0.5, 99.5]) if column else (0, 1)
                axes.imshow(plane, cmap="gray", vmin=low, vmax=high)
                axes.set(title="" if row else ["Image", *titles][column], ylabel="" if column else labels[row][:24])
        if spectrum:
            radii, magnitudes, boundaries = spectrum
            axes = figure.add_subplot(
                grid[-1, :], xlabel="Frequency (rad)", ylabel="Log mean magnitude", xlim=(0, np.pi)
            )
            axes.plot(radii, np.log10(magnitudes + 1e-12))
            axes.set_title("Mean pseudo-polar spectrum, and the boundaries between modes")
            for boundary in boundaries:
                axes.axvline(boundary, color="#d55e00", linestyle="--")
        buffer = io.BytesIO()
        if format == "jpg":
            figure.savefig(buffer, format=format, pil_kwargs={"comment": PREVIEW_MARK})
        else:
            figure.savefig(buffer, format=format, metadata={"Title": PREVIEW_MARK})
    return buffer.getvalue()
