import http.server
import io
import shutil
import tarfile
import threading
import zipfile
from collections import Counter

import cv2
import h5py
import numpy as np
import openpyxl
import pytest

import cxrtool
from cxrtool.sources.tables.reading import read_tables
from tests.support import SHARED, dicom, needs_shared, noise, write_images


def test_shards_are_balanced_and_nothing_is_dropped(tool):
    counts = {"a": 70, "b": 150, "c": 50}
    write_images(tool.folder / "data", [f"{label}/{at}.png" for label in counts for at in range(counts[label])])
    assert "split is by image" in tool("ingest", "--size", 32).stdout
    dataset = cxrtool.load_dataset(workspace=tool.work)
    assert Counter(dataset.samples["label"]) == counts
    balanced = Counter()
    for shard in dataset.shards:
        with h5py.File(tool.work / "store/shards" / shard.key / "shard.h5") as stored:
            labels = Counter(stored["labels"].asstr())
            first = cv2.imread(str(tool.folder / "data" / stored["files"].asstr()[0]), 0)
            np.testing.assert_array_equal(stored["images"][0], first)
        if shard.balanced:
            assert len(labels) == 3 and len(set(labels.values())) == 1
            balanced += labels
    assert balanced == dict.fromkeys(counts, 50)
    assert tool.json("ingest", "--per-class", "min")["classes"] == dict.fromkeys(counts, 50)


LAYOUTS = {
    "wrapper": ["repo-1/X-Ray Set/{}/{}.png"],
    "splits": ["chest/train/{}/{}.png", "chest/test/{}/t{}.png"],
    "masks": ["set/{}/images/{}.png"],
}


@pytest.mark.parametrize("packing", ["folder", "zip", "gztar"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, packing, tool):
    names = [form.format(label, at) for form in LAYOUTS[layout] for label in "AB" for at in range(3)]
    root = write_images(tool.folder / "source", names)
    write_images(root, ["__MACOSX/A/._0.png", names[0].replace("0.png", ".hidden.png")], 100)
    if layout == "masks":
        write_images(root, [name.replace("images", "masks") for name in names], 200)
    if layout == "splits":
        shutil.copytree(root / "chest", tool.folder / "copy")
        shutil.move(tool.folder / "copy", root / "chest/chest")
    result = tool.json("ingest", root if packing == "folder" else shutil.make_archive(root, packing, root))
    assert result["classes"] == dict.fromkeys("AB", len(names) // 2)
    assert sorted(tool.samples()["file"]) == sorted(names)


def test_identical_conflicting_and_unreadable_files(tool, source):
    shutil.copy(source / "clear/clear-0000.png", source / "clear/again.png")
    shutil.copy(source / "clear/clear-0005.png", source / "focal/wrong.png")
    (source / "focal/broken.png").write_bytes(b"")
    result = tool.json("ingest", source)
    assert result["classes"] == {"clear": 23, "diffuse": 24, "focal": 24}
    assert {each["file"] for each in result["rejected"]} == {
        "clear/clear-0005.png",
        "focal/wrong.png",
        "focal/broken.png",
    }
    assert result["patients"] == 36
    before = tool.stored()
    for at in range(3):
        (source / f"focal/broken{at}.png").write_bytes(b"<html>")
    assert "--skip-bad" in tool("ingest", source, code=1).stderr
    assert tool.stored() == before
    assert len(tool.json("ingest", source, "--skip-bad")["rejected"]) == 6


ROWS = [
    ["Image Index", "Finding", "Patient ID"],
    *([f"{at}.png", "Épanchement" if at % 2 else "none, seen", at // 2] for at in range(6)),
]


def as_text(delimiter, encoding="utf-8", end="\n", rows=ROWS):
    return end.join(delimiter.join(f'"{cell}"' for cell in row) for row in rows).encode(encoding)


def as_workbook():
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in [["Our study"], [], *ROWS]:
        book.active.append(row)
    book.save(buffer)
    return buffer.getvalue()


TABLES = {
    "plain.csv": as_text(","),
    "excel.csv": as_text(";", "utf-8-sig", "\r\n"),
    "unicode.tsv": as_text("\t", "utf-16"),
    "windows.csv": as_text(",", "cp1252"),
    "bare.csv": as_text(",").replace(b".png", b""),
    "repeated.csv": as_text(",", rows=[*ROWS, [], *ROWS[1:3]]),
    "book.xlsx": as_workbook(),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_people_save_them(name, tool):
    write_images(tool.folder / "data/images", [f"{at}.png" for at in range(6)])
    (tool.folder / name).write_bytes(TABLES[name])
    tool("ingest", "--labels", name)
    found = tool.samples()
    assert sorted(zip(found["file"], found["label"], found["patient"])) == [
        (f"images/{a}", b, str(c)) for a, b, c in ROWS[1:]
    ]


@pytest.mark.parametrize("label", ["弊开板渴弊开板渴", "Fosi 👩\u200d🔬 ✅", "Пневмония", "−1.5"])
def test_utf8_is_never_taken_for_another_encoding(label):
    assert read_tables("t.csv", f"file,label\nx.png,{label}\n".encode(), {}, bool)[0].rows[0]["label"] == label


def test_table_faults_are_named_and_options_apply(tool):
    write_images(tool.folder / "data", [f"{at}.png" for at in range(9)])
    rows = "0,x,PA\n1,y,PA\n2,z,AP\n3,x,L\n4,x,PA\n4,y,PA\n5,,PA\n6,x,AP\n99,x,PA\n"
    (tool.folder / "t.csv").write_text("file,label,view\n" + rows)
    result = tool.json("ingest", "--labels", "t.csv", "--where", "view!=L", "--map", "x=x", "--map", "*=other")
    assert result["classes"] == {"other": 2, "x": 2}
    assert {each["file"]: each["kind"] for each in result["rejected"]} == {
        "4.png": "conflicting labels",
        "5.png": "blank label",
        **dict.fromkeys(["7.png", "8.png"], "no row"),
    }
    assert result["rows_without_file"] == ["99"]
    (tool.folder / "t.csv").write_text("file,label,diagnosis\n" + rows)
    assert "label, diagnosis" in tool("ingest", "--labels", "t.csv", code=1).stderr


def test_dicom_keeps_depth_and_the_patient_id_alone(tool):
    deep = {at: noise(at).astype(np.uint16) * 250 + at for at in range(4)}
    for at, stored in deep.items():
        (tool.folder / "data" / "ab"[at % 2]).mkdir(parents=True, exist_ok=True)
        content = dicom(stored, PatientID=f"id{at // 2}", PatientName="SECRET", WindowCenter=32768, WindowWidth=65536)
        (tool.folder / "data" / "ab"[at % 2] / str(at)).write_bytes(content)
    write_images(tool.folder / "data", ["a/shallow.png"], 50)
    assert tool.json("ingest", "--size", 32)["patients"] == 2
    dataset = cxrtool.load_dataset(workspace=tool.work)
    expected = {"b/3": deep[3] / 65535, "a/shallow.png": noise(50) / 255}
    for name, image in expected.items():
        np.testing.assert_allclose(dataset.images(dataset.samples["file"].index(name))[0], image, atol=2e-5)
    assert not any(b"SECRET" in path.read_bytes() for path in tool.work.rglob("*") if path.is_file())


@pytest.mark.parametrize("names, cause", [([], "holds no images"), (["a/1.png", "a/2.png"], "two classes")])
def test_a_hopeless_source_leaves_nothing(names, cause, tool):
    write_images(tool.folder / "data", names).mkdir(exist_ok=True)
    assert cause in tool("ingest", code=1).stderr
    assert not tool.work.exists()


def test_hostile_archives_are_refused(tool):
    with zipfile.ZipFile(tool.folder / "escape.zip", "w") as archive:
        archive.writestr("../out.png", b"x")
    with zipfile.ZipFile(tool.folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/1.png", bytes(330 * 2**20))
    content = b""
    for _ in range(5):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            member = tarfile.TarInfo("inner.tar")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        content = buffer.getvalue()
    (tool.folder / "deep.tar").write_bytes(content)
    for name, cause in {"escape.zip": "out of the archive", "bomb.zip": "100 times", "deep.tar": "3 deep"}.items():
        assert cause in tool("ingest", name, code=1).stderr
    assert not tool.work.exists()


def test_fetch_keeps_nothing_of_a_broken_transfer(tool, phantom_folder):
    with open(shutil.make_archive(tool.folder / "set", "zip", phantom_folder), "rb") as handle:
        content = handle.read()
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:1000] if len(asked) == 1 else content)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = ["fetch", "dataset-a", "--mirror", f"http://127.0.0.1:{server.server_port}"]
        assert "Nothing was kept" in tool(*command, code=1).stderr
        assert not list((tool.folder / "downloads").iterdir())
        tool(*command)
        tool(*command)
        server.shutdown()
    assert asked == ["/ee3e2cffc0824711bed675275506b26f19be7198.zip"] * 2
    assert (tool.folder / "downloads/dataset-a.zip").read_bytes() == content
    assert "kaggle.com" in tool("fetch", "nih", code=1).stderr


@needs_shared
def test_cohens_table(tool):
    result = tool.json(
        "ingest", SHARED / "data/cohen.zip", "--where", "modality=X-ray", "--where", "view=PA,AP,AP Supine"
    )
    assert (sum(result["classes"].values()), result["rows"]) == (554, 559)
