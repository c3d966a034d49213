"""Made-up CT scans, saved in each format."""

import io

import cv2
import nibabel
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from tests.support import dicom


def chest(seed, slices=6, shape=(40, 48), lesion=()):
    """Hounsfield units `(head to foot, front to back, right to left)`, with a lesion in the slices that are listed."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    body = np.where(np.hypot(y / 0.8, x / 0.95) < 1, 40, -1000)
    body[(np.hypot(y / 0.6, (x + 0.42) / 0.36) < 1) | (np.hypot(y / 0.5, (x - 0.45) / 0.3) < 1)] = -820
    volume = body + np.array([cv2.GaussianBlur(random.normal(0, 90, shape), (0, 0), 0.8) for _ in range(slices)])
    volume[list(lesion)] += 800 * (np.hypot(y - random.uniform(-0.2, 0.2), x + 0.42) < 0.2)
    return volume.clip(-1024).astype(np.int16)


def header(name, **more):
    number = int.from_bytes(name.encode())
    ids = {"PatientID": f"P{name}", "StudyInstanceUID": f"2.25.{number}", "SeriesInstanceUID": f"2.25.{number}.1"}
    return {"Modality": "CT", "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"], **ids, **more}


def series(volume, name="1", orientation=(1, 0, 0, 0, 1, 0), **more):
    """The slices' files, from head to foot. Their numbers run the other way."""
    fields = header(name, RescaleIntercept=-1024, RescaleSlope=1, ImageOrientationPatient=list(orientation), **more)
    return [
        dicom((plane + 1024).astype(np.uint16), **fields, ImagePositionPatient=[0, 0, -5 * at], InstanceNumber=99 - at)
        for at, plane in enumerate(volume)
    ]


def multi_frame(volume, name="1"):
    """The frames are shuffled, and each has an intercept of its own."""

    def item(**fields):
        (made := Dataset()).update(fields)
        return made

    order = np.random.default_rng(0).permutation(len(volume))
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, -5 * at])],
            PixelValueTransformationSequence=[item(RescaleIntercept=-1024 - at, RescaleSlope=1, RescaleType="HU")],
        )
        for at in order.tolist()
    ]
    shared = item(PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])])
    stored = (volume[order] + 1024 + order[:, None, None]).astype(np.uint16)
    fields = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": groups}
    return dicom(stored, **header(name, SOPClassUID=uid.EnhancedCTImageStorage, **fields))


def nifti(volume, axes="LPI", kind=nibabel.Nifti1Image):
    """`axes` says where each index of the stored array runs to."""
    image = kind(volume.T, np.diag([-1, -1, -5, 1]))
    turn = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("LPI", axes)))
    return image.as_reoriented(turn).to_bytes()


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()
