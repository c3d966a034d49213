"""Whole CT scans: gathering, formats, labels, folds and pooling."""

import gzip
import io
import struct
import zipfile

import nibabel
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import cxrtool
from cxrtool.preprocessing.features import FeatureCache
from cxrtool.runs.run import Run
from cxrtool.splitting import duplicates
from cxrtool.statistics import pooling
from cxrtool.target import MultiLabel, SingleLabel
from cxrtool.training.heads import spot_search
from cxrtool.training.heads.head import Goal
from tests import ct, weights
from tests.support import TINY, Tool, dicom, noise, read_csv, require_onnx_to_predict_the_same

VOLUME = ct.chest(0, shape=(48, 48))


def write_series(tool, folder, files):
    for at, content in enumerate(files):
        tool.write(f"{folder}/{at * 7 % len(files) if len(files) % 7 else at}", content)


def scans_of(tool):
    samples, found = tool.samples(), {}
    for scan, label in zip(samples["scan"], samples["label"]):
        found.setdefault(scan, []).append(label)
    return {scan: (*set(labels), len(labels)) for scan, labels in found.items()}


FORMATS = {
    "series": lambda: ct.series(VOLUME),
    "prone": lambda: ct.series(VOLUME[:, ::-1, ::-1], orientation=(-1, 0, 0, 0, -1, 0)),
    "feet first": lambda: ct.series(VOLUME[:, :, ::-1], orientation=(-1, 0, 0, 0, 1, 0)),
    "on its side": lambda: ct.series(VOLUME.swapaxes(1, 2)[:, ::-1], orientation=(0, 1, 0, -1, 0, 0)),
    "frames.dcm": lambda: ct.multi_frame(VOLUME),
    "a.nii": lambda: ct.nifti(VOLUME),
    "a.nii.gz": lambda: gzip.compress(ct.nifti(VOLUME, "RAS")),
    "turned.nii": lambda: ct.nifti(VOLUME.astype(np.float32), "SLA"),
    "second.nii": lambda: ct.nifti(VOLUME, "PRS", nibabel.Nifti2Image),
    "offset.nii": lambda: ct.nifti((VOLUME + 1024).astype(np.uint16)),
}


@pytest.mark.parametrize("name", FORMATS)
def test_one_scan_gives_the_same_pixels_in_each_format(name, tool):
    content = FORMATS[name]()
    if isinstance(content, list):
        write_series(tool, "data/covid/x", content[::-1])
    else:
        tool.write(f"data/covid/{name}", content)
    tool.write("data/normal/b.nii", ct.nifti(ct.chest(1)))
    assert tool.json("ingest", "--size", 48)["scans"] == 2
    dataset = cxrtool.load_dataset(workspace=tool.work)
    np.testing.assert_allclose(dataset.images(dataset.labels == 0), (VOLUME + 1350).clip(0, 1500) / 1500, atol=1e-5)


@pytest.mark.parametrize("by", ["PatientID", "StudyInstanceUID", "SeriesInstanceUID", "PatientID,SeriesNumber"])
def test_series_are_gathered_by_their_headers_and_labelled_by_any_id(by, tool):
    files, rows = [], []
    for at, name in enumerate("1234"):
        files += ct.series(ct.chest(at), name, SeriesNumber=2, StudyID="3")
        ids = ct.header(name, SeriesNumber=2)
        rows.append([*(ids[column] for column in by.split(",")), ["covid", "normal"][at % 2]])
    other = {"SeriesNumber": 3, "StudyID": "3", "ImageType": ["DERIVED", "SECONDARY", "MPR"]}
    files += ct.series(ct.chest(5, 2), "1", (1, 0, 0, 0, 0, -1), SeriesInstanceUID="2.25.7", SeriesNumber=4)
    files += ct.series(ct.chest(6, 2), "1", SeriesInstanceUID="2.25.8", **other)
    files += ct.series(ct.chest(7, 1), "1", SeriesInstanceUID="2.25.9", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    for at, place in enumerate(np.random.default_rng(0).permutation(len(files))):
        tool.write(f"data/disk{at % 2}/IM{at}", files[place])
    tool.write("labels.csv", [[*by.split(","), "diagnosis"], *rows])
    kinds = sorted(each["kind"] for each in tool.json("ingest", "--labels", "labels.csv", "--size", 32)["rejected"])
    assert kinds == (["no row"] * 5 if "Series" in by else ["no slice", *["reformat"] * 4])
    assert sorted(scans_of(tool).values()) == [("covid", 6)] * 2 + [("normal", 6)] * 2


def test_scans_stay_whole_and_apart(tool):
    first, second = ct.chest(0), ct.chest(1)
    second[0] = first[0]
    write_series(tool, "data/covid/a", ct.series(first))
    write_series(tool, "data/normal/b", ct.series(second))  # An anonymiser gave both the same ids.
    tool.write("data/covid/copy/of/a.nii", ct.nifti(first))
    tool.write("data/normal/padded.nii", ct.nifti(np.pad(ct.chest(2), ((2, 0), (0, 0), (0, 0)), constant_values=-3024)))
    tool.write("data/normal/lesions.nii", ct.nifti((first > 0).astype(np.uint8)))
    result = tool.json("ingest", "--size", 32)
    assert scans_of(tool) == {"covid/a": ("covid", 6), "normal/b": ("normal", 6), "normal/padded.nii": ("normal", 6)}
    assert len(result["duplicates"]) == 6 and len(result["masks"]) == 6
    assert [each["kind"] for each in result["rejected"]] == ["blank slice"] * 2


def test_a_scan_never_spans_folds_and_its_copy_follows_it(tool):
    for at in range(8):
        tool.write(f"data/{['covid', 'normal'][at % 2]}/{'abcdefgh'[at]}.nii", ct.nifti(ct.chest(at, shape=(64, 64))))
    again = ct.chest(0, shape=(64, 64))[1:]
    tool.write(
        "data/covid/again.nii", ct.nifti(again + np.random.default_rng(0).integers(3, size=again.shape, dtype="i2"))
    )
    dataset = cxrtool.ingest(tool.folder / "data", size=64, workspace=tool.work)
    scans = dataset.samples["scan"]
    assert {frozenset([scans[i], scans[j]]) for i, j, _ in duplicates.within(dataset)} == {
        frozenset(["covid/a.nii", "covid/again.nii"])
    }
    for by in ("grouped", "patient", "image"):
        folds = cxrtool.split(dataset=dataset, folds=2, split=by).folds
        assert len(set(zip(folds["scan"], folds["fold"]))) == 9
    rows = ([row["file"], 1 + at % 2, 0.5] for at, row in enumerate(folds))
    tool.write("p.csv", [["file", "fold", "p_covid"], *rows])
    assert "scans are in several folds" in tool("score", "p.csv", "--split", "image", code=1).stderr


def with_header_of(shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    return header.binaryblock + bytes(100)


BAD = {
    "huge.nii.gz": (gzip.compress(with_header_of((30000, 30000, 30000))), "over the limit"),
    "long.nii": (with_header_of((8, 8, 30000)), "over the limit"),
    "short.nii": (with_header_of((512, 512, 300)), "truncated"),
    "negative.nii": (ct.nifti(VOLUME)[:42] + struct.pack("<h", -5) + ct.nifti(VOLUME)[44:], "cannot be a volume"),
    "cut.nii.gz": (gzip.compress(ct.nifti(VOLUME))[:-3000], "truncated"),
    "time.nii": (nibabel.Nifti1Image(np.ones((4, 4, 4, 3), "i2"), np.eye(4)).to_bytes(), "3 volumes"),
    "huge.dcm": (dicom(noise(0), BitsStored=8, Modality="CT", NumberOfFrames=10**9), "over the limit"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_volume_is_refused_with_its_reason(name, tool):
    content, reason = BAD[name]
    for label, seed in (("covid", 0), ("normal", 1)):
        tool.write(f"data/{label}/good.nii", ct.nifti(ct.chest(seed)))
    tool.write(f"data/covid/{name}", content)
    assert reason in tool("ingest", code=1).stderr
    assert tool.json("ingest", "--skip-bad", "--size", 16)["scans"] == 2


@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 3), (5, 16, 16)])
@pytest.mark.parametrize("findings", [False, True])
def test_medmnist_archives(shape, findings, tool):
    images = np.random.default_rng(0).integers(256, size=(8, *shape), dtype=np.uint8)
    labels = (np.arange(8)[:, None] >> np.arange(3 if findings else 1)) % 2
    parts = {"train": slice(4), "val": slice(4, 6), "test": slice(6, 8)}
    arrays = {
        f"{part}_{kind}": own[rows]
        for part, rows in parts.items()
        for kind, own in (("images", images), ("labels", labels))
    }
    dataset = cxrtool.ingest(
        tool.write("toy.npz", ct.npz(**arrays)), size=16, multi_label=findings, workspace=tool.work
    )
    grey = np.rint(images @ [0.299, 0.587, 0.114]) if shape[-1] == 3 else images
    for row, (file, split) in enumerate(zip(dataset.samples["file"], dataset.samples["split"])):
        name, _, frame = file.partition("#")
        at = (parts[split].start or 0) + int(name[-6:])
        np.testing.assert_allclose(
            255 * dataset.images(row)[0], grey[at][int(frame) - 1] if frame else grey[at], atol=1.01
        )
        assert np.array_equal(np.ravel(dataset.labels[row]), labels[at])
    assert len(dataset) == (40 if shape[0] == 5 else 8)


def test_an_archive_that_declares_an_absurd_size_is_refused(tool):
    for shape in ((10**12, 28, 28), (1, 10**5, 10**5, 10**5)):
        np.lib.format.write_array_header_1_0(
            header := io.BytesIO(), {"descr": "|u1", "fortran_order": False, "shape": shape}
        )
        with zipfile.ZipFile(tool.folder / "a.npz", "w") as archive:
            archive.writestr("train_images.npy", header.getvalue() + bytes(800))
            archive.writestr("train_labels.npy", header.getvalue())
        assert "header declares" in tool("ingest", "a.npz", code=1).stderr


@pytest.mark.parametrize("target", [SingleLabel(("a", "b")), SingleLabel(("b", "a")), MultiLabel(("b",))])
@pytest.mark.parametrize("shown", [2, 100])
def test_the_pooling_finds_how_many_slices_show_a_lesion(target, shown):
    random, is_ill = np.random.default_rng(0), np.arange(200) % 2 == 1
    scores = random.normal(size=(200, 100)) + random.normal(0, 0.1, (200, 1))
    scores[is_ill, :shown] += 5 if shown == 2 else 0.3
    column, is_b = target.classes.index("b"), np.equal(target.classes, "b")
    labels = is_ill[:, None].astype(int) if target.is_multi_label else np.where(is_ill, column, 1 - column)
    scans, logits = np.repeat(range(200), 100), np.outer(scores, is_b)
    fitted = pooling.fit(target, labels[scans], scans, logits, True)
    pooled = [pooling.pool([pooling.Vote(fitted, target.probabilities(own))], target) for own in np.split(logits, 200)]
    assert roc_auc_score(is_ill, [each.probabilities[column] for each in pooled]) > (0.99 if shown == 2 else 0.9)
    if shown == 2:
        assert fitted.share <= 0.03 and roc_auc_score(is_ill, scores.mean(1)) < 0.8
        assert np.mean([each.order[0] < 2 for each in pooled[1::2]]) > 0.95
    else:
        assert fitted.share >= 0.3


@pytest.mark.parametrize("target", [SingleLabel(("a", "b", "c")), MultiLabel(("a", "b"))])
def test_the_spots_head_finds_a_single_patch_and_also_what_is_spread_out(target):
    random, kinds = np.random.default_rng(0), np.arange(180) % 3
    patches = random.normal(size=(180, 8, 16, 24)).astype(np.float32)
    patches[kinds == 0, 5, 7] += 1.5 * random.normal(size=24)
    patches[kinds == 1] += 0.12 * random.normal(size=24)
    labels, scans = np.eye(3, 2, dtype=int)[kinds] if target.is_multi_label else kinds, np.repeat(range(90), 8)
    training = spot_search.Scans(scans, patches[:90].reshape(720, 16, 24).__getitem__)
    head, fitted = spot_search.fit(training, Goal(target, labels[scans], scans // 30, True), random)
    assert head.is_focal[:2].tolist() == [True, False]
    pooled = np.array([fitted(head.logits(scan.reshape(8, -1))) for scan in patches[90:]])
    assert min(roc_auc_score(kinds[90:] == at, target.probabilities(pooled)[:, at]) for at in (0, 1)) > 0.9
    heat = head.slopes(patches[90, 5].reshape(1, -1), np.eye(len(target.classes))[:1]).reshape(16, 24)
    assert np.flatnonzero(heat.any(1)).tolist() == [7]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Scans with a lesion in 2 of 16 slices. They are plumbing, and say nothing of accuracy."""
    tool, lesions = Tool(tmp_path_factory.mktemp("scans")), {}
    for at in range(48):
        source, shown = "here" if at < 40 else "there", (at % 13, at % 13 + 1) if at % 2 else ()
        name = f"{'lesion' if shown else 'normal'}/case{at}"
        for place, content in enumerate(ct.series(ct.chest(at, 16, lesion=shown), str(at))):
            tool.write(f"{source}/{name}/{place}.dcm", content)
        lesions[name] = {f"{name}/{place}.dcm" for place in shown}
    tool("ingest", "here", "--size", 48)
    file = weights.generate("efficientnet_b0_mid", tool.folder / "w.safetensors")
    frozen = ["--model", "fusion", "--size", 48, "--set", "backbone=efficientnet_b0_mid", "--set", f"weights={file}"]
    frozen += ["--set", "grid=3"]
    tool("train", "--name", "frozen", *frozen, "--folds", 2)
    tool("train", "--name", "network", *TINY, "--epochs", 12, "--input", "raw", "--folds", 2)
    return tool, lesions, frozen


def test_a_report_has_a_row_for_each_scan_with_its_key_slices(study):
    tool, lesions, _ = study
    (section,) = tool.json("report", "frozen", "network", "--unit", "scan", "--metric", "auc")["sections"][:1]
    for run in ("frozen", "network"):
        rows = [row for row in read_csv(tool.work / "report/predictions.csv") if row["run"] == run]
        auc = roc_auc_score([bool(lesions[row["file"]]) for row in rows], [float(row["p_lesion"]) for row in rows])
        assert len(rows) == 40 and section["runs"][run]["auc"] == pytest.approx(auc) and auc > 0.9
        assert sum(row["key_slices"].split("|")[0] in lesions[row["file"]] for row in rows) >= 18
    usual = cxrtool.report("frozen", no_heatmaps=True, workspace=tool.work)
    assert usual.sections[0].unit == "scan" and usual.predictions["run"].count("frozen") == 640
    assert tool.json("report", "frozen", "--unit", "patient", "--no-heatmaps")["sections"][0]["unit"] == "patient"


def test_predict_pools_as_the_report_does_in_any_format(study):
    tool, lesions, _ = study
    tool("export", "frozen", "m.cxrmodel")
    require_onnx_to_predict_the_same(tool, "frozen", "here")
    reported = cxrtool.report("frozen", unit="scan", no_heatmaps=True, workspace=tool.work).predictions
    expected = next(row for row in reported if row["file"] == "lesion/case1")
    tool.write("new/a.nii.gz", gzip.compress(ct.nifti(ct.chest(1, 16, lesion=(1, 2)), "RAS")))
    tool.write("new/b.dcm", ct.multi_frame(ct.chest(1, 16, lesion=(1, 2))))
    for _ in range(2):
        options = ["--unit", "scan", "--fold", expected["fold"], "--out", "scans.csv", "--explain", "why"]
        tool("predict", "m.cxrmodel", "new", *options)
    rows = read_csv(tool.folder / "scans.csv")
    assert [(row["file"], row["slices"]) for row in rows] == [("a.nii.gz", "16"), ("b.dcm", "16")]
    np.testing.assert_allclose([float(row["p_lesion"]) for row in rows], expected["p_lesion"], atol=1e-4)
    assert set(rows[0]["key_slices"].split("|")[:2]) == {"a.nii.gz#2", "a.nii.gz#3"}
    explained = {row["file"] for row in read_csv(tool.folder / "why/explanations.csv")}
    assert explained == {name for row in rows for name in row["key_slices"].split("|")}

    by_scan = cxrtool.predict("frozen", tool.folder / "there", unit="scan", workspace=tool.work).predictions
    assert [row["predicted"] == "lesion" for row in by_scan] == [bool(lesions[name]) for name in by_scan["file"]]
    by_patient = tool.json("predict", "frozen", "there", "--unit", "patient")["predictions"]
    assert [row["p_lesion"] for row in by_patient] == by_scan["p_lesion"]
    tool("ingest", "there", "--size", 48)
    evaluation = cxrtool.evaluate("frozen", dataset="there", workspace=tool.work)
    external = cxrtool.report(evaluation.name, unit="scan", no_heatmaps=True, workspace=tool.work).predictions
    assert dict(zip(external["file"], external["p_lesion"])) == pytest.approx(
        dict(zip(by_scan["file"], by_scan["p_lesion"])), abs=1e-4
    )


@pytest.mark.parametrize(("head", "learned"), [("spots", "detectors"), ("linear", "weights")])
def test_test_scans_reach_neither_the_head_nor_the_pooling(head, learned, study, monkeypatch):
    tool, _, frozen = study
    command = ["train", "--dataset", "here", "--name", head, *frozen, "--set", f"head={head}", "--holdout", 0.4]
    tool(*command)
    run, load = Run.named(tool.workspace, head), FeatureCache.load
    (fold,), (_, test) = run.folds, run.split.rows(1, 1)
    before = fold.record.pooling, np.load(fold.entry.file("head.npz"))[learned].tolist(), fold.scores()[1]
    fold.entry.discard()
    monkeypatch.setattr(
        FeatureCache,
        "load",
        lambda self, rows=None: load(self, rows) + (0 if rows is None else np.isin(rows, test)[:, None]),
    )
    tool(*command)
    (fold,) = Run.named(tool.workspace, head).folds
    assert (fold.record.pooling, np.load(fold.entry.file("head.npz"))[learned].tolist()) == before[:2]
    assert not np.allclose(fold.scores()[1]["probabilities"], before[2]["probabilities"])


def test_a_table_may_score_whole_scans(study):
    tool, lesions, _ = study
    rows = ([name, 0.9 if own else 0.2] for name, own in list(lesions.items())[:40])
    tool.write("p.csv", [["file", "p_lesion"], *rows])
    assert tool.json("score", "p.csv", "--dataset", "here")["auc"] == 1


@pytest.mark.parametrize("findings", [False, True])
def test_every_kind_of_model_trains_on_a_handful_of_scans(findings, study, tool):
    _, _, frozen = study
    for at in range(8):
        tool.write(f"data/{at}.nii", ct.nifti(ct.chest(at, 3 + at, lesion=[1] * (at % 2))))
    labels = ["Mass|Edema", "Edema", "Mass", "No Finding"] if findings else ["first", "second"]
    tool.write(
        "data/labels.csv", [["file", "label"], *([f"{at}.nii", labels[at * 3 % len(labels)]] for at in range(8))]
    )
    tool("ingest", "--size", 48, *["--multi-label"] * findings)
    svm = ["--model", "dws-dsvm", "--size", 32, "--epochs", 2, "--set", "widths=4,8"]
    for model in (frozen, [*frozen, "--set", "head=steady"], svm):
        assert tool.json("train", *model, "--holdout", 0.3)["unit"] == "scan"
    assert tool.json("report", "--no-heatmaps", "--sensitivity", 0.9)["sections"][0]["unit"] == "scan"
    if not findings:
        assert "needs two scans" in tool("train", *frozen, "--holdout", 0.75, code=1).stderr
