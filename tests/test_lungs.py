"""Lung masks, regions, and the pictures that a model refuses."""

import shutil
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
import skimage
from pydicom.data import get_testdata_file
from sklearn.datasets import load_sample_image

import cxrtool
from benchmarks import anatomy
from cxrtool.anatomy.lungs import SIDE, Lungs, find_lungs
from cxrtool.anatomy.regions import View
from cxrtool.decompositions.registry import METHODS
from cxrtool.errors import CxrError
from cxrtool.imaging.resize import to_square
from cxrtool.inference.explain import Explainer
from tests import weights
from tests.support import (
    ROOT,
    SHARED,
    TINY,
    Tool,
    dicom,
    needs_shared,
    noise,
    read_csv,
    require_onnx_to_predict_the_same,
)

CT = {"Modality": "CT", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.2", "RescaleSlope": 8, "RescaleIntercept": -1000}


@pytest.fixture(scope="module")
def film():
    """A real chest X-ray that neither network was trained on, from pydicom's examples."""
    return to_square(cxrtool.read_image(get_testdata_file("RG1_UNCR.dcm", download=False)), SIDE)


def dice(first, second):
    return 2 * np.sum(first & second) / (first.sum() + second.sum())


def ellipses(*each):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    for column, row, width, height in each:
        cv2.ellipse(mask, (column, row), (width, height), 0, 0, 360, 1, -1)
    return mask.view(bool)


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), image if image.dtype == np.uint8 else np.uint8(255 * image.clip(0, 1)))


def test_the_networks_are_small():
    assert 0 < sum(path.stat().st_size for path in ROOT.glob("cxrtool/anatomy/*.onnx")) < 2_000_000


@needs_shared
def test_the_masks_agree_with_the_radiologists():
    pairs = [(cxrtool.segment(image[None])[0], mask > 0.5) for image, mask in anatomy.radiologists(SHARED / "data")]
    assert len(pairs) == 97 and np.mean([dice(*pair) for pair in pairs]) > 0.95
    assert np.mean([found[truth].mean() for found, truth in pairs]) > 0.93


@pytest.mark.parametrize("name", anatomy.CHANGES)
def test_a_mask_follows_its_image(name, film, capsys):
    change, change_mask = anatomy.CHANGES[name]
    (mask,), (changed,) = cxrtool.segment(film[None]), cxrtool.segment(change(film)[None])
    assert changed.dtype == bool and dice(changed, change_mask(np.float32(mask)) > 0.5) > 0.94
    assert film[mask].mean() < film[~mask].mean() and not capsys.readouterr().err


def test_any_shape_and_depth_gives_the_same_mask(film):
    (mask,) = cxrtool.segment(film[None])
    (wide,) = cxrtool.segment(np.uint16(65535 * cv2.resize(film, (701, 333)))[None])
    assert wide.shape == (333, 701) and dice(cv2.resize(np.float32(wide), (SIDE, SIDE)) > 0.5, mask) > 0.98


def test_what_is_no_chest_is_named(film, capsys):
    cxrtool.segment(np.stack([film, np.zeros_like(film), film, noise(0, SIDE) / 255]))
    said = capsys.readouterr().err
    assert "In 2 images" in said and "index 1" in said and "index 3" in said


@pytest.mark.parametrize(
    "pieces, reason",
    [
        ([(70, 128, 45, 90), (186, 128, 45, 90)], ""),
        ([], "no lungs"),
        ([(70, 128, 10, 20), (186, 128, 10, 20)], "fill 2%"),
        ([(70, 128, 45, 90)], "only one"),
        ([(70, 128, 45, 90), (186, 128, 20, 40)], "far smaller"),
        ([(128, 60, 90, 45), (128, 190, 90, 45)], "side by side"),
    ],
)
def test_an_implausible_mask_has_a_reason(pieces, reason):
    doubt = Lungs(ellipses(*pieces), 0).doubt
    assert reason in doubt and bool(doubt) == bool(reason)


@pytest.mark.parametrize("side, size", [(256, 224), (256, 64), (100, 224), (512, 128)])
@pytest.mark.parametrize("region", ["lungs", "outside"])
def test_a_region_shows_nothing_of_the_rest(region, side, size, film):
    view, image = View(region, find_lungs(film)), to_square(film, side)
    lungs = view.lungs.resized(side, side)
    # The lungs' edge is soft. The outside has none of the lungs at all.
    rest = lungs if region == "outside" else ~cv2.dilate(np.uint8(lungs), np.ones((side // 12,) * 2)).view(bool)
    picture = view.picture(image, size)
    assert picture.shape == (size, size) and 0 <= picture.min() < picture.max() <= 1
    np.testing.assert_allclose(view.picture(np.where(rest, 1 - image, image), size), picture, atol=0.005)
    np.testing.assert_allclose(view.picture(0.5 * image + 0.2, size), picture, atol=0.005)
    assert np.abs(view.picture(np.where(rest, image, 1 - image), size) - picture).mean() > 0.05


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, film):
    """Films whose class shows only as a mark beside the neck, which is a shortcut, and a model of each region."""
    tool, random = Tool(tmp_path_factory.mktemp("lungs")), np.random.default_rng(0)
    for at in range(60):
        turn = cv2.getRotationMatrix2D(
            random.normal(128, 30, 2).tolist(), random.normal(0, 3), random.normal(0.9, 0.03)
        )
        image = cv2.warpAffine(film, turn, film.shape) + to_square(np.float32(random.normal(0, 0.03, (48, 48))), SIDE)
        image[:24, :70] = at % 2
        save(tool.folder / f"data/{('plain', 'marked')[at % 2]}/{at}.png", image)
    tool("ingest", "--size", 128)
    file = weights.generate("efficientnet_b0_mid", tool.folder / "w.safetensors")
    small = ["--size", 64, "--set", "backbone=efficientnet_b0_mid", "--set", f"weights={file}", "--split", "image"]
    runs = {"own": ["--model", "fusion"], "outside": ["--model", "transfer", "--region", "outside"]}
    return tool, {name: tool.json("train", "--name", name, "--folds", 2, *small, *runs[name]) for name in runs}


def test_fusion_reads_the_lungs_and_misses_a_mark_outside_them(hospital):
    _, runs = hospital
    assert runs["own"]["region"] == "lungs" and runs["own"]["balanced_accuracy"] < 0.7
    assert runs["outside"]["balanced_accuracy"] > 0.95


def test_segment_caches_and_lists_what_is_implausible(tool, film):
    for at, image in enumerate([film, film[:, ::-1], film**2, np.tile(np.linspace(0, 1, SIDE), (SIDE, 1))]):
        save(tool.folder / f"data/{'ab'[at % 2]}/{at}.png", image)
    tool("ingest")
    first, again = tool.json("segment", "--preview", "masks.png"), tool.json("segment")
    assert (first["segmented"], again["segmented"]) == (4, 0)
    assert [each["file"] for each in again["implausible"]] == ["b/3.png"]
    assert cv2.imread(str(tool.folder / "masks.png")).std() > 10
    for method in METHODS:
        done = tool("decompose", "--method", method, "--size", 32, "--region", "lungs", "--preview", "modes.png")
        assert "Decomposed 4 images" in done.stdout and "b/3.png" in done.stderr
    assert tool.json("decompose", "--size", 32, "--region", "outside")["decomposed"] == 4
    assert "whole, lungs or outside" in tool("decompose", "--region", "heart", code=2).stderr


@pytest.mark.parametrize("name", ["own", "outside", "network"])
def test_the_region_travels_with_the_model(name, hospital):
    tool, _ = hospital
    if name == "network":
        tool("train", "--name", name, "--region", "lungs", "--split", "image", "--folds", 2, "--modes", "1,2", *TINY)
    stored = cxrtool.report(name, no_heatmaps=True, no_control=True, workspace=tool.work).predictions
    tool("export", name)
    found = tool.json("predict", f"{name}.cxrmodel", "data", "--fold", 1, "--explain", f"why-{name}")
    scores = {row["file"]: row["p_marked"] for row in found["predictions"]}
    tested = [row for row in stored if row["fold"] == 1]
    assert len(tested) == 30
    np.testing.assert_allclose([scores[row["file"]] for row in tested], [row["p_marked"] for row in tested], atol=1e-3)
    assert len(list(tool.folder.glob(f"why-{name}/*.png"))) == 60
    require_onnx_to_predict_the_same(tool, name, "data")


def test_the_heats_share_in_the_lungs(hospital, film):
    tool, _ = hospital
    (lungs,), centre = cxrtool.segment(film[None]), np.pad(np.ones((1, 32, 32), np.float32), ((0,), (16,), (16,)))

    def explained(run):
        tool("predict", run, "data/plain/0.png", "film.png", "--explain", "share")
        return read_csv(tool.folder / "share/explanations.csv")[1]

    save(tool.folder / "film.png", film)
    own = explained("own")
    assert float(own["heat_in_lungs"]) > 1.3 * float(own["lung_area"]) == pytest.approx(1.3 * lungs.mean(), abs=0.02)
    with mock.patch.object(Explainer, "_maps", return_value=(centre.repeat(2, 0), {})):
        assert float(explained("outside")["heat_in_lungs"]) == pytest.approx(lungs[64:192, 64:192].mean(), abs=0.02)
    view = View("lungs", find_lungs(film))
    assert dice(view.placed(view.weights(64)) > 0.5, lungs) > 0.98


def test_the_control_finds_the_mark(hospital):
    tool, _ = hospital
    report = ["report", "own", "--no-heatmaps", "--json"]
    with mock.patch("cxrtool.models.hub.download", side_effect=CxrError("no network")):
        assert "could not be downloaded" in tool(*report).stdout
    with mock.patch("cxrtool.models.hub.download", return_value=tool.folder / "w.safetensors"):
        (section,) = tool.json(*report)["sections"]
    assert section["shortcuts"]["lungs_removed"] > 0.95 and "differ outside the lungs" in section["control_verdict"]
    assert "lungs-removed control" in (tool.work / "report/methods.txt").read_text()


def test_a_control_that_is_reversed_at_another_hospital_is_called_so(hospital, film):
    tool, random = hospital[0], np.random.default_rng(1)
    for at in range(20):
        image = film[:, ::-1] + to_square(np.float32(random.normal(0, 0.03, (48, 48))), SIDE)
        image[:24, :70] = 1 - at % 2
        save(tool.folder / f"other/{('plain', 'marked')[at % 2]}/{at}.png", image)
    tool("ingest", "other", "--size", 128)
    tool("evaluate", "own", "--dataset", "other")
    with mock.patch("cxrtool.models.hub.download", return_value=tool.folder / "w.safetensors"):
        (section,) = tool.json("report", "own@other", "--no-heatmaps", "--out", "reversed")["sections"]
    tool("clean", "--dataset", "other")
    assert section["shortcuts"]["lungs_removed"] < 0.1 and "is reversed here" in section["control_verdict"]


def test_ct_has_no_regions(tool, hospital):
    for at in range(12):
        tool.write(f"data/{'ab'[at % 2]}/{at}.dcm", dicom(np.uint16(noise(at)), PatientID=f"p{at}", **CT))
    tool("ingest", "--size", 32)
    for command in (["segment"], ["decompose", "--region", "lungs"], ["train", "--region", "outside", "--folds", 2]):
        assert "for frontal chest X-rays, but data holds CT slices" in tool(*command, code=2).stderr
    small = [
        "--size",
        32,
        "--set",
        "backbone=efficientnet_b0_mid",
        "--set",
        f"weights={hospital[0].folder}/w.safetensors",
    ]
    assert tool.json("train", "--model", "fusion", "--name", "ct", "--folds", 2, *small)["region"] == "whole"
    heads = [cxrtool.load_run(*run).record.recipe.frozen.head for run in [("own", hospital[0].work), ("ct", tool.work)]]
    assert heads == ["steady", "rbf"]


def test_predict_refuses_what_the_model_was_not_made_for(hospital, film, tmp_path):
    tool, _ = hospital
    odd = {
        "inverted.png": 1 - film,
        "turned.png": np.rot90(film),
        "noise.png": noise(0, 300),
        "china.png": load_sample_image("china.jpg"),
        "moon.png": skimage.data.moon(),
    }
    for name, image in odd.items():
        save(tmp_path / name, image)
    for name in ("MR2_UNCR.dcm", "US1_UNCR.dcm", "CT_small.dcm"):
        shutil.copy(get_testdata_file(name, download=False), tmp_path)
    others = {path.name for path in tmp_path.iterdir()}
    assert "--force" in tool("predict", "outside", tmp_path, code=1).stderr

    save(tmp_path / "film.png", film)
    found = tool.json("predict", "outside", tmp_path)
    reasons = {each["file"]: each["reason"] for each in found["rejected"]}
    assert [row["file"] for row in found["predictions"]] == ["film.png"] and set(reasons) == others
    assert "inverted" in reasons["inverted.png"] and "is a CT slice" in reasons["CT_small.dcm"]
    forced = tool.json("predict", "outside", tmp_path, "--force")
    assert len(forced["predictions"]) == 9 and "noise.png" in {each["file"] for each in forced["implausible"]}

    model = cxrtool.load_run("outside", tool.work)
    with pytest.raises(CxrError, match=r"index 1 .*inverted"):
        model.predict([film, 1 - film])
    assert model.predict([film, 1 - film, Path(tmp_path, "noise.png")], force=True).shape == (3, 2)


@needs_shared
def test_an_x_ray_passes_however_it_was_saved(hospital):
    found = hospital[0].json("predict", "outside", SHARED / "awkward/same")
    assert len(found["predictions"]) == 27 and not found["rejected"]
