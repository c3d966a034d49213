"""Where a CT slice lies in the patient, and the one way in which slices are shown: from below, with the front up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom.dataset import Dataset

_PLANES = ("sagittal", "coronal", "axial")  # By the patient's axis that is closest to the normal.


@dataclass(frozen=True)
class Plane:
    """DICOM's axes run to the patient's left, back and head."""

    across: np.ndarray  # Along a row.
    down: np.ndarray

    @classmethod
    def of(cls, header: Dataset) -> Plane:
        """Without a usable orientation, it is the usual one."""
        cosines = _numbers(header, "ImageOrientationPatient", 6)
        if cosines is None or not np.cross(cosines[:3], cosines[3:]).any():
            cosines = np.array([1, 0, 0, 0, 1, 0])
        return cls(cosines[:3], cosines[3:])

    @property
    def name(self) -> str:
        return _PLANES[int(np.abs(self._normal).argmax())]

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        if self.name != "axial":
            return pixels
        across, down = self.across, self.down
        if abs(across[0]) < abs(down[0]):
            pixels, across, down = pixels.swapaxes(0, 1), down, across
        return np.ascontiguousarray(pixels[:: -1 if down[1] < 0 else 1, :: -1 if across[0] < 0 else 1])

    def position(self, header: Dataset) -> float | None:
        """It grows from head to foot. Failing a place in millimetres, it is the slice's number."""
        if (corner := _numbers(header, "ImagePositionPatient", 3)) is not None:
            return round(float(corner @ self._normal) * (-1 if self._normal[2] > 0 else 1), 3)
        number = _numbers(header, "InstanceNumber", 1)
        return None if number is None else float(number[0])

    @cached_property
    def _normal(self) -> np.ndarray:
        return np.cross(self.across, self.down)


def _numbers(header: Dataset, keyword: str, count: int) -> np.ndarray | None:
    try:
        numbers = np.array(header.get(keyword), float).reshape(count)
    except ValueError, TypeError:
        return None
    return numbers if np.isfinite(numbers).all() else None
