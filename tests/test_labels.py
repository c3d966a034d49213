"""Where labels come from. Each test knows every file's true label, and ingest must give that or stop."""

import gzip
import io
import random
import re
import shutil
import zipfile

import cv2
import numpy as np
import openpyxl
import pytest

from cxrtool.sources import phantoms
from cxrtool.sources.files import File
from cxrtool.sources.source import Image
from cxrtool.sources.spelling import label_key
from cxrtool.sources.tables import by_path
from cxrtool.sources.tables.matching import Matcher
from cxrtool.sources.tables.reading import read_tables
from tests.support import SHARED, needs_shared, write_dicoms, write_images

TWO = ("normal", "covid")


def make(tool, form, count=12, source="data"):
    """Images whose paths follow a form, and their true labels. Patient `p` has two images, and one label."""
    truth = {
        form.format(n=n, p=n // 2 + 1, k=n % 2, third=n % 3, label=TWO[n // 2 % 2]): TWO[n // 2 % 2]
        for n in range(count)
    }
    assert len(truth) == count
    write_images(tool.folder / source, truth)
    return truth


def follow_advice(tool, message, *arguments):
    tool("ingest", *arguments, "--label-pattern", re.search(r"--label-pattern '(.+?)'", message)[1])


@pytest.mark.parametrize(
    "form",
    [
        "patient{p:05}/study1/{k}.png",
        "P{p}/{k}.png",
        "batch_{third}/{n}.png",
        "00{third}/{n}.png",
        "part {third}/images/{n}.png",
        "1.2.840.{p}/{k}.png",
        "2021-03-0{p}/{k}.png",
        "site{k}x/{n}.png",
        "{label}_batch{k}/{n}.png",
    ],
)
def test_folders_of_patients_or_batches_are_never_classes(form, tool):
    truth = make(tool, form)
    assert "--folder-labels" in tool("ingest", code=1).stderr
    assert not tool.work.exists()
    assert len(tool.json("ingest", "--folder-labels")["classes"]) == len({path.split("/")[0] for path in truth})
    tool.write("data/labels.csv", [("file", "label"), *truth.items()])
    tool("ingest")
    assert tool.labels() == truth


@pytest.mark.parametrize(
    "names",
    [
        ("Hospital North", "St Mary"),
        ("PA", "AP"),
        ("1", "2", "3"),
        ("covid_train", "covid_test", "normal"),
        "abcdefghij",
    ],
)
def test_other_folders_that_are_no_classes(names, tool):
    write_images(tool.folder / "data", [f"{name}/{at}.png" for name in names for at in range(2)])
    assert "will not guess" in tool("ingest", code=1).stderr


@pytest.mark.parametrize(
    "names",
    [
        ("0", "1"),
        ("krank", "gesund"),
        ("grade 1", "grade 2"),
        ("covid patients", "non-covid patients"),
        ("COVID-19", "Normal cases"),
    ],
)
def test_ordinary_class_folders_need_no_option(names, tool):
    write_images(tool.folder / "data", [f"{name}/site{at}/{name}{at}.png" for name in names for at in range(3)])
    assert tool.json("ingest")["classes"] == dict.fromkeys(names, 3)


def test_sources_without_class_folders_are_classes_only_if_named_so(tool):
    for start, name in enumerate(["covid", "normal", "y2020", "y2021"]):
        write_images(tool.folder / name, ["a.png", "b.png"], 10 * start)
    assert tool.json("ingest", "covid", "normal")["classes"] == {"covid": 2, "normal": 2}
    assert "numbered" in tool("ingest", "y2020", "y2021", code=1).stderr


def test_folders_named_after_people_are_known_by_their_headers(tool):
    write_dicoms(
        tool.folder / "data", {f"{name}/{at}": {"PatientID": name} for name in ("ab", "cd", "ef") for at in range(2)}
    )
    assert "one patient each" in tool("ingest", code=1).stderr


@pytest.mark.parametrize(
    "form", ["{town}/{label}/{n}.png", "{town}/{label}_{n}.png", "all/{n}_{label}.png", "{town}/X_{n}_{bit}.png"]
)
def test_the_message_gives_a_pattern_that_works(form, tool):
    bits = [n // 2 % 2 for n in range(12)]
    truth = {
        form.format(town=("Lyon", "Oslo")[n % 2], label=TWO[bit], n=n, bit=bit): str(bit)
        if "{bit}" in form
        else TWO[bit]
        for n, bit in enumerate(bits)
    }
    write_images(tool.folder / "data", truth)
    follow_advice(tool, tool("ingest", code=1).stderr)
    assert tool.labels() == truth


@pytest.mark.parametrize(
    "common, below, rare", [("normal", "site", "tb"), ("a", "x", "b"), ("pneumonia", "viral", "gesund")]
)
def test_a_rare_class_is_kept(common, below, rare, tool):
    write_images(
        tool.folder / "data", [*(f"{common}/{below}{'AB'[at % 2]}/{at}.png" for at in range(150)), f"{rare}/1.png"]
    )
    assert tool.json("ingest", "--size", 16)["classes"] == {common: 150, rare: 1}


def test_a_stray_picture_beside_the_dataset_is_no_class(tool):
    write_images(
        tool.folder / "data", [*(f"X-Ray DataSet/{TWO[at % 2]}/{at}.png" for at in range(150)), "misc/roc.png"]
    )
    result = tool.json("ingest", "--size", 16)
    assert result["classes"] == dict.fromkeys(TWO, 75) and result["rejected"][0]["file"] == "misc/roc.png"


@pytest.mark.parametrize("column", ["label", "Befund"])
def test_a_table_that_disagrees_with_the_folders_stops_ingest(column, tool):
    truth = make(tool, "{label}/{n}.png")
    corrected = {**truth, "normal/0.png": "covid", "covid/2.png": "normal"}
    tool.write("data/t.csv", [("file", column), *((path.split("/")[1], label) for path, label in corrected.items())])
    message = tool("ingest", code=1).stderr
    assert "2 rows" in message and "--labels data/t.csv" in message and "--folder-labels" in message
    assert "overrules the folders for 2 images" in tool("ingest", "--labels", "t.csv", "--label-column", column).stdout
    assert tool.labels() == corrected
    tool("ingest", "--folder-labels")
    assert tool.labels() == truth


def test_a_table_may_call_the_folders_classes_by_other_names(tool):
    truth = make(tool, "{label}/{n}.png")
    tool.write("data/t.csv", [("file", "target"), *((path, TWO.index(label)) for path, label in truth.items())])
    tool("ingest")
    assert tool.labels() == truth


@pytest.mark.parametrize("named", [[], ["--labels", "t.csv"]])
def test_an_unknown_column_is_not_replaced_by_folders(named, tool):
    truth = make(tool, "{k}/{n}.png")
    tool.write("data/t.csv", [("Bild", "Befund"), *truth.items()])
    message = tool("ingest", *named, code=1).stderr
    assert "Bild, Befund" in message and "--label-column" in message
    tool("ingest", *named, "--label-column", "befund")
    assert tool.labels() == truth


def test_a_table_of_patients_alone_leaves_the_labels_to_the_folders(tool):
    truth = make(tool, "{label}/{n}.png")
    tool.write("t.csv", [("file", "patient", "age"), *((path, at // 2, 50) for at, path in enumerate(truth))])
    assert tool.json("ingest", "--labels", "t.csv")["patients"] == 6
    assert tool.labels() == truth


def test_a_named_table_must_cover_every_source(tool):
    tool.write("t.csv", [("file", "label"), *make(tool, "{n}.png").items()])
    write_images(tool.folder / "more", ["a/x.png", "b/y.png"], 50)
    assert "any image in more" in tool("ingest", "data", "more", "--labels", "t.csv", code=1).stderr


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("way", ["{}", "C:\\old\\place\\{}", "columns"])
def test_no_row_takes_another_patients_file(way, seed):
    """Files and rows are each a random part of one cohort, in which all files have one name."""
    generator = random.Random(seed)
    cohort = [(f"patient{p}", f"study{s}") for p in range(1, 9) for s in range(1, generator.randint(2, 4))]
    present, listed = (generator.sample(cohort, len(cohort) - generator.randint(1, 3)) for _ in range(2))
    images = [Image("data", File(f"{p}/{s}/view.jpg", at, bytes), ("data", p, s)) for at, (p, s) in enumerate(present)]
    if way == "columns":
        text = "file,patient,study,label\n" + "".join(f"view.jpg,{p[7:]},{s[5:]},{p}/{s}\n" for p, s in listed)
    else:
        text = "file,label\n" + "".join(f"{way.format(f'{p}/{s}/view.jpg')},{p}/{s}\n" for p, s in listed)
    matcher = Matcher(images)
    joined = matcher.join(read_tables("t.csv", text.encode(), {}, matcher.is_file)[0])
    found = {image.file.path: [row["label"] for row in rows] for image, rows in joined.rows.items()}
    assert found == {f"{p}/{s}/view.jpg": [f"{p}/{s}"] for p, s in set(present) & set(listed)}


@pytest.mark.parametrize("listed", ["patient{}/study1/view.jpg", "valid/patient9999{}/study1/view.jpg"])
def test_matching_looks_at_each_file_a_few_times(listed, monkeypatch):
    looks, lies_under = [], by_path._lies_under
    monkeypatch.setattr(by_path, "_lies_under", lambda *given: looks.append(1) or lies_under(*given))
    images = [
        Image("d", File(f"patient{p}/study1/view.jpg", p, bytes), ("d", f"patient{p}", "study1")) for p in range(500)
    ]
    matcher = Matcher(images)
    text = "file,label\n" + "".join(f"{listed.format(p)},x\n" for p in range(500))
    joined = matcher.join(read_tables("t.csv", text.encode(), {}, matcher.is_file)[0])
    assert len(joined.rows) == (0 if "valid" in listed else 500) and 0 < len(looks) <= 1000


def workbook(rows):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(buffer)
    return buffer.getvalue()


def zipped(name, text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, text)
    return buffer.getvalue()


def lines(form, truth, header=""):
    return header + "".join(
        form.format(
            file=path,
            stem=path[:-4],
            label=label,
            p=at // 2 + 1,
            covid=int(label == "covid"),
            normal=int(label != "covid"),
        )
        + "\n"
        for at, (path, label) in enumerate(truth.items())
    )


FORMS = {
    "t.csv.gz": lambda truth: gzip.compress(lines("{file},{label}", truth, "file,label\n").encode()),
    "t.csv.zip": lambda truth: zipped("t.csv", lines("{file},{label}", truth, "file,label\n")),
    "bare.csv": lambda truth: lines("{file},{label}", truth),
    "stems.csv": lambda truth: lines("{stem};{label}", truth),
    "bare.xlsx": lambda truth: workbook(truth.items()),
    "spaces.txt": lambda truth: lines("{file} {label}", truth),
    "reversed.txt": lambda truth: lines("{label}\t{file}", truth),
    "covidx.txt": lambda truth: lines("COVID {p} {file} {label} some source", truth),
    "patients.txt": lambda truth: lines("{file} P{p} {label}", truth),
    "one-hot.csv": lambda truth: lines("{file}, {covid}, {normal}, 0", truth, "filename, covid, normal, Unlabeled\n"),
    "marks.csv": lambda truth: (
        lines("{file},{covid},{normal}", truth, "file,covid,normal\n").replace(",0", ",") + "Total,6,6\n"
    ),
    "id.csv": lambda truth: lines("{stem},{label}", truth, "id,label\n"),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_table(name, tool):
    truth = make(tool, "scan ({n}).png")
    tool.write(name, FORMS[name](truth))
    result = tool.json("ingest", "--labels", name)
    assert tool.labels() == truth
    assert result["patients"] == (6 if name in ("covidx.txt", "patients.txt") else 0)
    shutil.move(tool.folder / name, tool.folder / "data")
    tool("ingest")
    assert tool.labels() == truth


def test_a_list_of_several_numbers_asks_for_its_column(tool):
    truth = make(tool, "{n}.png")
    tool.write("t.txt", lines("{file} {normal} {covid} 0", truth))
    assert "2 (1), 3 (0)" in tool("ingest", "--labels", "t.txt", code=1).stderr
    tool("ingest", "--labels", "t.txt", "--label-column", 3, "--map", "1=covid,0=normal")
    assert tool.labels() == truth


@pytest.mark.parametrize("place", ["{}/_classes.csv", "{}_labels.csv"])
def test_each_split_has_its_own_table_and_the_same_file_names(place, tool):
    truth = {
        f"{split}/{n}.png": TWO[(n + at) % 2] for at, split in enumerate(["train", "valid", "test"]) for n in range(4)
    }
    for split in ("train", "valid", "test"):
        own = {path.split("/")[1]: label for path, label in truth.items() if path.startswith(split)}
        tool.write("data/" + place.format(split), lines("{file},{covid},{normal}", own, "filename,covid,normal\n"))
    del truth["train/3.png"]
    write_images(tool.folder / "data", truth)
    tool.write("data/sample_submission.csv", "file,label\ntest/0.png,0\n")
    assert tool.json("ingest")["rows_without_file"] == ["3.png"]
    assert tool.labels() == truth
    assert all(file.startswith(split) for file, split in zip(tool.samples()["file"], tool.samples()["split"]))


def test_tables_that_differ_on_an_image_need_a_choice(tool):
    truth = make(tool, "{n}.png")
    tool.write("data/a.csv", [("file", "label"), *truth.items()])
    tool.write("data/b.csv", [("file", "label"), ("0.png", "covid")])
    assert "Choose with --labels" in tool("ingest", code=1).stderr


@pytest.mark.parametrize(
    "form, header, row",
    [
        ("Patient_{p:03}/{k}.png", "patient", "{p}"),
        ("{p}/{k}.png", "id", "{p}"),
        ("files/p1/p10{p}/s50{p}/{n}.png", "subject_id,study_id", "10{p},50{p}"),
        ("AB-{p}_{k}.png", "mrn", "ab{p}"),
        ("all/x{p}/study1/{k}.png", "path", "all/x{p}/study1/"),
    ],
)
def test_a_row_for_each_patient_or_study(form, header, row, tool):
    truth = make(tool, form)
    tool.write("t.csv", f"{header},label\n" + "".join(f"{row.format(p=p)},{TWO[(p - 1) % 2]}\n" for p in range(1, 8)))
    assert len(tool.json("ingest", "--labels", "t.csv")["rows_without_file"]) == 1
    assert tool.labels() == truth


def test_studies_of_one_patient_keep_their_own_labels(tool):
    truth = {f"{p}/{s}/{n}.png": TWO[(p + s) % 2] for p in range(1, 7) for s in (1, 2) for n in range(1, 9)}
    write_images(tool.folder / "data", truth)
    tool.write(
        "t.csv", [("patient", "study", "label"), *((p, s, TWO[(p + s) % 2]) for p in range(1, 9) for s in (1, 2))]
    )
    assert tool.json("ingest", "--labels", "t.csv", "--size", 16)["patients"] == 6
    assert tool.labels() == truth


@pytest.mark.parametrize("field", ["PatientID", "AccessionNumber", "StudyInstanceUID", "SOPInstanceUID"])
def test_rows_are_joined_on_dicom_headers(field, tool):
    # The folders count the other way, and must not be taken for the ids.
    write_dicoms(tool.folder / "data", {f"PT{6 - n:04}/IM0": {field: str(n + 1)} for n in range(6)})
    tool.write("t.csv", [(field, "diagnosis"), *((n + 1, TWO[n % 2]) for n in range(6))])
    tool("ingest", "--labels", "t.csv")
    assert tool.labels() == {f"PT{6 - n:04}/IM0": TWO[n % 2] for n in range(6)}


def test_blanks_numbers_and_spellings(tool):
    cells = ["1.0E+00", "1.0", "", "−1.0", "0E-01", "NA", "#DIV/0!", "Normal", "normal.", "NORMAL", "Normal", "-1"]
    write_images(tool.folder / "data", [f"{n}.png" for n in range(12)])
    tool.write("t.csv", [("file", "label"), *((f"{n}.png", cell) for n, cell in enumerate(cells))])
    assert tool.json("ingest", "--labels", "t.csv")["classes"] == {"-1": 2, "0": 1, "1": 2, "Normal": 4}
    mapped = tool.json("ingest", "--labels", "t.csv", "--blank", 0, "--map=-1.0=1", "--map", "normal=0")
    assert mapped["classes"] == {"0": 7, "1": 4}


def test_labels_that_differ_stay_apart():
    distinct = ["1", "-1", "1.5", "15", "1-5", "PCR+", "PCR-", "PCR", "+", "-", ">5", "<5", "A|B", "AB", "1 5"]
    assert len(set(map(label_key, distinct))) == len(distinct)
    assert len(set(map(label_key, ["No Finding", "no_finding", " No  finding. ", "NoFinding"]))) == 1


def test_map_refuses_overlaps_and_leaves_unlabelled_images_out(tool):
    cells = ["COVID-19", "COVID-19 pneumonia", "bacterial pneumonia", "todo", "clear"]
    write_images(tool.folder / "data", [f"{n}.png" for n in range(5)])
    tool.write("data/t.csv", [("file", "label"), *((f"{n}.png", cell) for n, cell in enumerate(cells))])
    rules = ["--map", "COVID*=covid", "--map", "*pneumonia=pneumonia", "--map", "*=other"]
    assert "'COVID-19 pneumonia' fits both" in tool("ingest", *rules, code=2).stderr
    assert "two new names" in tool("ingest", "--map", "clear=a", "--map", "clear=b", code=2).stderr
    tool("ingest", *rules, "--map", "COVID-19 pneumonia=covid")
    assert tool.labels() == {"0.png": "covid", "1.png": "covid", "2.png": "pneumonia", "4.png": "other"}


def write_pictures(tool, forms):
    """For each form of path, a version of each of twelve phantoms."""
    generator = np.random.default_rng(0)
    for n in range(12):
        picture = phantoms.draw("focal", generator)[0]
        for form, change in forms.items():
            path = form.format(label=TWO[n % 2], n=n)
            tool.write(f"data/{path}", cv2.imencode(path[-4:], change(picture))[1].tobytes())


def lungs(picture):
    return 255 * (cv2.GaussianBlur(picture, (0, 0), 4) < 110).astype(np.uint8)


@pytest.mark.parametrize(
    "images, masks",
    [
        ("{label}/{n}.png", "{label}/{n}_lung.png"),
        ("{label}/{n}.jpg", "{label}/{n}.png"),
        ("{label}/cxr/{n}.png", "{label}/GT/{n}.jpg"),
        ("CXR/{label}/{n}.png", "lungs/{label}/{n}.png"),
        ("Lung Segmentation/images/{label}/{n}.png", "Lung Segmentation/labels/{label}/m{n}.png"),
    ],
)
def test_masks_are_known_by_their_pixels(images, masks, tool):
    write_pictures(tool, {images: np.copy, masks: lungs})
    assert len(tool.json("ingest")["masks"]) == 12
    assert tool.labels() == {images.format(label=TWO[n % 2], n=n): TWO[n % 2] for n in range(12)}


@pytest.mark.parametrize(
    "kept, other",
    [
        ("big/{label}/{n}.png", "small/{label}/{n}.jpg"),
        ("{label}/x/{n}.png", "{label}/a/{n}.png"),
        ("{label}/{n}.png", "resized/train/{label}/{n}.png"),
        ("{label}/{n}.png", "{label}/{n}.jpg"),
    ],
)
def test_parallel_versions_are_read_once(kept, other, tool):
    write_pictures(tool, {kept: np.copy, other: lambda picture: cv2.equalizeHist(cv2.resize(picture, (96, 96)))})
    assert len(tool.json("ingest")["versions"]) == 12
    assert tool.labels() == {kept.format(label=TWO[n % 2], n=n): TWO[n % 2] for n in range(12)}


def test_namesakes_that_are_other_pictures_are_all_read(tool):
    generator = np.random.default_rng(1)
    write_pictures(
        tool, {"{label}/x/{n}.png": np.copy, "{label}/y/{n}.png": lambda _: phantoms.draw("focal", generator)[0]}
    )
    assert tool.json("ingest")["classes"] == dict.fromkeys(TWO, 12)


@needs_shared
def test_the_manuals_cohen_example_has_no_todo(tool):
    options = ["--where", "modality=X-ray", "--map", "COVID-19*=covid", "--map", "*=other", "--size", 16]
    moves = {
        each["label"]: each["class"] for each in tool.json("ingest", SHARED / "data/cohen.zip", *options)["label_map"]
    }
    assert moves["todo"] is None and moves["No Finding"] == "other"


@pytest.mark.parametrize("in_column", [False, True])
def test_a_row_labels_only_its_own_hospitals_patient(in_column, tool):
    write_images(tool.folder / "data", [f"{town}/patient{p}/a.png" for town in ("Lyon", "Oslo") for p in range(6)])
    rows = [
        ("hospital" if in_column else "age", "patient", "label"),
        *(("Lyon" if in_column else 50, p, TWO[p % 2]) for p in range(6)),
    ]
    tool("ingest", "--labels", tool.write("t.csv" if in_column else "data/Lyon/t.csv", rows))
    assert tool.labels() == {f"Lyon/patient{p}/a.png": TWO[p % 2] for p in range(6)}


@pytest.mark.parametrize(
    "column, field", [("StudyID", "StudyID"), ("Acc No", "AccessionNumber"), ("study_date", "StudyDate")]
)
def test_a_row_about_one_study_leaves_the_patients_others_out(column, field, tool):
    write_dicoms(
        tool.folder / "data",
        {f"{p}{s}": {"PatientID": f"M{p}", field: f"20200{s}1{p}"} for p in range(6) for s in (1, 2)},
    )
    cell = "2020-01-1{}" if "date" in column else "2020011{}"
    tool.write("t.csv", [("MRN", column, "label"), *((f"M{p}", cell.format(p), TWO[p % 2]) for p in range(6))])
    tool("ingest", "--labels", "t.csv")
    assert tool.labels() == {f"{p}1": TWO[p % 2] for p in range(6)}


def test_numbers_that_fit_two_columns_or_places_need_a_choice(tool):
    write_images(tool.folder / "data", [f"{n}.png" for n in range(1, 9)])
    tool.write("t.csv", [("ID", "Aufnahme", "label"), *((n, 9 - n, TWO[n % 2]) for n in range(1, 9))])
    assert "--file-column" in tool("ingest", "--labels", "t.csv", code=1).stderr
    write_dicoms(tool.folder / "cases", {f"case{n}/a": {"PatientID": str(9 - n)} for n in range(1, 9)})
    tool.write("t.csv", [("case", "label"), *((n, TWO[n % 2]) for n in range(1, 9))])
    assert "fit both" in tool("ingest", "cases", "--labels", "t.csv", code=1).stderr


def test_labels_by_patient_and_patients_by_file(tool):
    truth = make(tool, "x{n}.png")
    tool.write(
        "data/images.csv", [("filename", "patient_id"), *((path, 70 + at // 2) for at, path in enumerate(truth))]
    )
    tool.write("data/patients.csv", [("Patient ID", "diagnosis"), *((70 + p, TWO[p % 2]) for p in range(6))])
    assert tool.json("ingest")["patients"] == 6 and tool.labels() == truth


def test_every_sheet_of_a_workbook_counts(tool):
    files = list(make(tool, "x{n}.png").items())
    book = openpyxl.Workbook()
    sheets = {
        "train": [("file", "label"), *files[:8]],
        "test": [("file", "notes", "label"), *((file, "", label) for file, label in files[8:])],
        "ids": [("file", "MRN"), *((file, at // 2) for at, (file, _) in enumerate(files))],
        "totals": [("label", "count"), ("covid", 6)],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tool.folder / "t.xlsx")
    assert tool.json("ingest", "--labels", "t.xlsx")["patients"] == 6 and tool.labels() == dict(files)
    assert tool.samples()["split"].count("test") == 4


def test_one_hot_columns_beside_another_flag_can_be_named(tool):
    truth = make(tool, "{n}.png")
    tool.write("data/t.csv", lines("{file},{covid},{normal},{covid}", truth, "file,covid,normal,fever\n"))
    assert "--label-column" in tool("ingest", code=1).stderr
    tool("ingest", "--label-column", "covid,normal")
    assert tool.labels() == truth


def test_a_column_of_splits_is_no_label_whatever_it_is_called(tool):
    tool.write(
        "data/t.csv",
        [
            ("file", "category", "Befund"),
            *(
                (path, ("train", "test")[at % 2], label)
                for at, (path, label) in enumerate(make(tool, "{n}.png").items())
            ),
        ],
    )
    assert "--label-column" in tool("ingest", code=1).stderr


def test_towns_are_known_by_their_headers(tool):
    write_dicoms(
        tool.folder / "data",
        {f"{town}/{at}": {"InstitutionName": f"CHU {town}"} for town in ("Lyon", "Nice") for at in range(2)},
    )
    assert "hospitals or scanners" in tool("ingest", code=1).stderr


@pytest.mark.parametrize("classes", [TWO, "ab"])
def test_class_folders_of_links_into_a_pool(classes, tool):
    write_images(tool.folder / "data/images", [f"{n}.png" for n in range(8)])
    for n in range(8):
        (tool.folder / "data" / classes[n % 2]).mkdir(exist_ok=True)
        (tool.folder / f"data/{classes[n % 2]}/{n}.png").symlink_to(f"../images/{n}.png")
    assert tool.json("ingest")["classes"] == dict.fromkeys(classes, 4)


def test_where_chooses_views_by_their_dicom_headers(tool):
    views = ["PA", "AP", "LL", ""]
    headers = {
        f"{patient}/{view or 'none'}.dcm": {"PatientID": f"P{patient}", "ViewPosition": view}
        for patient in range(4)
        for view in views
    }
    write_dicoms(tool.folder / "data", headers)
    tool.write("labels.csv", [("MRN", "diagnosis"), *((f"P{patient}", TWO[patient % 2]) for patient in range(4))])

    def kept(*options):
        tool("ingest", "data", "--labels", "labels.csv", *options)
        return sorted(headers[file]["ViewPosition"] for file in tool.labels())

    advice = tool("ingest", "data", "--labels", "labels.csv").stderr
    assert "4 lateral views" in advice and "--where 'ViewPosition!=LL'" in advice
    assert kept("--where", "ViewPosition!=LL") == sorted(4 * ["PA", "AP", ""])
    assert kept("--where", "view=pa,ap") == sorted(4 * ["PA", "AP"])
    assert "lateral" not in tool("ingest", "data", "--labels", "labels.csv", "--where", "view=PA").stderr
    assert "there is no column" in tool("ingest", "data", "--labels", "labels.csv", "--where", "vue=PA", code=2).stderr
