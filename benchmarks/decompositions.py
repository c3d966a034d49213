"""Decompositions beside NumPy and SciPy."""

import numpy as np
import pyewt
from scipy.interpolate import RBFInterpolator
from threadpoolctl import threadpool_limits

import cxrtool
from benchmarks import scripts, timing
from benchmarks.bench import agree, row
from cxrtool.decompositions import emd, ewt
from cxrtool.imaging.resize import to_squares


def rfft2_filters():
    return np.real(pyewt.ewt2d_lp_filterbank(np.array(ewt.BOUNDARIES), 64, 64))[..., :33].astype(np.float32)


def wavelets(bench):
    images, bank = to_squares(bench.dataset.images(), 64), rfft2_filters()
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


def sifting(bench):
    def with_scipy(shape, points, heights):
        return RBFInterpolator(points, heights)(np.indices(shape).reshape(2, -1).T).reshape(shape)

    timing.tool(bench.folder / "ct", "ingest", bench.data / "sars-cov-2-ct.zip", "--per-class", 1, "--size", 224)
    sets = {
        "X-rays": bench.dataset.images(slice(3)),
        "CT slices": cxrtool.load_dataset(workspace=bench.folder / "ct").images(),
    }
    for name, images in sets.items():
        units = [(image - image.min()) / np.ptp(image) for image in to_squares(images, 224).astype(float)]
        with threadpool_limits(1):
            ours, found = timing.call(lambda units=units: [emd.sift(unit, 6, 3, 0.01) for unit in units], 2)
            peer, expected = timing.call(lambda units=units: [emd.sift(unit, 6, 3, 0.01, with_scipy) for unit in units])
        row(
            f"2-D EMD of {len(units)} {name} at 224 px, one core",
            peer,
            ours,
            agree(np.concatenate(found), np.concatenate(expected), 1e-3),
        )
