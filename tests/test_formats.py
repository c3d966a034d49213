"""A workspace and an exported model of each released format must open whole. The fixtures never change."""

import shutil

import numpy as np
import pytest

import cxrtool
from tests.support import ROOT


@pytest.mark.parametrize("fixture", sorted(ROOT.glob("tests/formats/*.zip")), ids=lambda path: path.stem)
def test_a_released_format_opens(fixture, tool):
    shutil.unpack_archive(fixture, tool.folder)
    (section,) = tool.json("report")["sections"]
    assert set(section["runs"]) == {"run", "run/plain-svm"}
    images = cxrtool.load_dataset(workspace=tool.work).images()
    stored = np.load(next(tool.work.glob("store/folds/*/scores.npz")))
    for model in (cxrtool.load_run("run", tool.work), cxrtool.load_run(tool.folder / "run.cxrmodel")):
        np.testing.assert_allclose(model.predict(images[stored["rows"]]), stored["probabilities"], atol=1e-4)
