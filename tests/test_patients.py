"""Who is who. Each test knows which files are one person's."""

import io
import zipfile

import numpy as np
import openpyxl
import pytest

import cxrtool
from cxrtool.sources.spelling import id_keys
from cxrtool.splitting.making import make_split
from cxrtool.splitting.options import SplitOptions
from tests.support import TINY, write_dicoms, write_images

TWO = ("normal", "covid")
FILES = [f"{TWO[n // 2 % 2]}/f{n}.png" for n in range(12)]
PAIRS = {frozenset(FILES[at : at + 2]) for at in range(0, 12, 2)}
ALONE = {frozenset([file]) for file in FILES}


def with_table(tool, **columns):
    tool.write("t.csv", [("file", *columns), *zip(FILES, *columns.values())])
    return tool.json("ingest", "--labels", "t.csv")


@pytest.mark.parametrize(
    "spellings",
    [
        ("P007", "p7", "P-7", "p 07", "Ｐ７"),
        ("7", "7.00", "007", "'7", '="007"', "7,0", "7.0E+00"),
        ("4001", "MRN 4001", "patient_04001"),
        ("1234567890", "123 456 7890", "1,234,567,890", "123-456-7890"),
    ],
)
def test_one_id_as_people_type_it(spellings):
    assert all(id_keys(spellings[0]) & id_keys(other) for other in spellings)


def test_different_ids_stay_apart():
    ids = ["1-11", "11-1", "111", "1.10", "1.1", "A1", "B1", "1A", "1.2.840.11.1", "1.2.840.1.11", "10", "100"]
    keys = [key for each in ids for key in id_keys(each)]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("column", ["case", "case_id"])
@pytest.mark.parametrize("real", ["MRN", "header"])
def test_case_numbers_do_not_beat_a_patient_id(column, real, tool):
    ids = [str(n // 2 + 1) for n in range(12)]
    write_dicoms(
        tool.folder / "data", {file: {"PatientID": id if real == "header" else ""} for file, id in zip(FILES, ids)}
    )
    result = with_table(tool, **{column: range(1, 13)}, **({"MRN": ids} if real == "MRN" else {}))
    assert result["patients"] == 6 and tool.groups() == PAIRS


def test_every_id_of_a_sample_counts(tool):
    """The table joins some files and the headers others, and a case number is all that the last two have."""
    write_dicoms(
        tool.folder / "data", {file: {"PatientID": f"H{n // 2}" if n < 6 else ""} for n, file in enumerate(FILES)}
    )
    patients = ["A1", "A2", "A3", "A4", "", "", "B1", "B1", "B2", "", "", ""]
    with_table(tool, patient=patients, case=[1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 10, 10])
    assert tool.groups() == PAIRS


@pytest.mark.parametrize(
    "column", ["anon_patient_id", "Patient ID (anonymised)", "id_paciente", "Patient Name", "research_id", "ID"]
)
def test_columns_that_may_hold_patients_join_them(column, tool):
    write_images(tool.folder / "data", FILES)
    tool.write(
        "t.csv", [("file", "label", column), *((file, TWO[n // 2 % 2], 50 + n // 2) for n, file in enumerate(FILES))]
    )
    tool("ingest", "--labels", "t.csv")
    assert tool.groups() == PAIRS


def test_two_numberings_of_the_same_people_do_not_chain_them(tool):
    write_dicoms(tool.folder / "data", {file: {"PatientID": str((n // 2 + 1) % 6)} for n, file in enumerate(FILES)})
    assert with_table(tool, subject_id=[n // 2 for n in range(12)])["patients"] == 6 and tool.groups() == PAIRS


def test_visit_numbers_join_no_patients(tool):
    write_images(tool.folder / "data", FILES)
    with_table(tool, patient=[n // 2 for n in range(12)], study_id=[n % 4 for n in range(12)])
    assert tool.groups() == PAIRS


def test_merged_cells_keep_their_id(tool):
    write_images(tool.folder / "data", FILES)
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row, cells in enumerate([("file", "patient"), *((file, f"P{n // 2}") for n, file in enumerate(FILES))], 3):
        book.active.cell(row, 2, cells[0]), book.active.cell(row, 3, cells[1])
    for top in range(4, 16, 2):
        book.active.merge_cells(f"C{top}:C{top + 1}")
    book.save(buffer)
    tool.write("t.xlsx", buffer.getvalue())
    assert tool.json("ingest", "--labels", "t.xlsx")["patients"] == 6 and tool.groups() == PAIRS


def test_merged_cells_in_opendocument(tool):
    write_images(tool.folder / "data", FILES)

    def cell(text, rows=1):
        kind = f'office:value-type="string" table:number-rows-spanned="{rows}"'
        return f"<table:table-cell {kind}><text:p>{text}</text:p></table:table-cell>"

    covered = "<table:covered-table-cell/>"
    rows = [cell("file") + cell("patient")]
    rows += [cell(file) + (covered if n % 2 else cell(f"P{n}", 2)) for n, file in enumerate(FILES)]
    body = "".join(
        f'<table:table-row><table:table-cell table:number-columns-repeated="2"/>{row}</table:table-row>' for row in rows
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tool.folder / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
        book.writestr("content.xml", f"<office:document-content {spaces}>{sheet}</office:document-content>")
    assert tool.json("ingest", "--labels", "t.ods")["patients"] == 6 and tool.groups() == PAIRS


def test_merged_cells_saved_as_csv_still_share_a_fold(tool):
    write_images(tool.folder / "data", FILES)
    with_table(tool, patient=["" if n % 2 else f"P{n}" for n in range(12)])
    assert tool.groups() == PAIRS


@pytest.mark.parametrize("placeholder", ["Anonymized", "not available", "XXXX", "-1", "0", "99999", "unbekannt"])
def test_placeholders_are_nobody(placeholder, tool):
    write_images(tool.folder / "data", FILES)
    result = with_table(tool, patient=[1, 1, 2, 2, 3, 3, *[placeholder] * 6])
    assert result["patients"] == 3 and len(tool.groups()) == 9


def test_an_anonymisers_one_id_joins_nobody(tool):
    write_dicoms(tool.folder / "data", {file: {"PatientID": "HOSP01"} for file in FILES})
    assert tool.json("ingest")["patients"] == 0 and tool.groups() == ALONE
    assert with_table(tool, patient=[n // 2 for n in range(12)])["patients"] == 6 and tool.groups() == PAIRS


@pytest.mark.parametrize(
    "ids, groups", [([f"f{n}" for n in range(12)], ALONE), ([f"2021-03-1{n // 2}" for n in range(12)], PAIRS)]
)
def test_ids_of_images_and_dates_are_not_claimed(ids, groups, tool):
    write_images(tool.folder / "data", FILES)
    result = with_table(tool, patient_id=ids)
    assert result["patients"] == 0 and tool.groups() == groups
    assert any("do not count as patients" in sentence for sentence in result["decisions"])


@pytest.mark.parametrize(
    "form, patients, groups",
    [
        ("{label}/0000{p:04}_00{k}.png", 6, 6),
        ("{label}/4820001{p}_00{k}.png", 0, 6),
        ("{label}/2021031{p}_00{k}.png", 0, 12),
        ("{label}/exam{n}/IM-0001-0001.jpg", 0, 12),
        ("{label}/IM-000{p}-000{k}.jpg", 0, 6),
        ("{label}/NORMAL2-IM-000{p}-000{k}.jpeg", 6, 6),
        ("{label}/patient{p}/{k}.png", 6, 6),
        ("{label}/scan{p}/{k}.png", 0, 6),
        ("{label}/{p}/{k}.png", 0, 6),
        ("{label}/LIDC-IDRI-000{p}/{k}.png", 0, 6),
        ("{label}/train_patient0000{p}_study{k}.png", 6, 6),
        ("{label}/sub-S0{p}/ses-{k}/a.png", 6, 6),
        ("{label}/x{p}_png.rf.{n:032x}.jpg", 0, 6),
        ("{label}/person{p}_virus_1_jpeg.rf.{n:032x}.jpg", 6, 6),
        ("{label}/x{p}{copy}.png", 0, 6),
    ],
)
def test_what_names_say_of_patients(form, patients, groups, tool):
    names = [form.format(label=TWO[n // 2 % 2], n=n, p=n // 2 + 1, k=n % 2, copy="_aug1" * (n % 2)) for n in range(12)]
    write_images(tool.folder / "data", names)
    assert tool.json("ingest")["patients"] == patients
    step = 12 // groups
    assert tool.groups() == {frozenset(names[at : at + step]) for at in range(0, 12, step)}


def write_years(tool, sexes=("", "")):
    for at, year in enumerate(["old", "new"]):
        headers = {
            f"{TWO[p % 2]}/PT{(p + at) % 12}/IM0": {"PatientID": f"T{p:0{1 + 2 * at}}", "PatientSex": sexes[at]}
            for p in range(12)
        }
        write_dicoms(tool.folder / year, headers, 100 * at)


def test_equal_ids_are_one_person_in_every_source(tool):
    write_years(tool)
    assert tool.json("ingest", "old", "new")["patients"] == 12
    dataset = cxrtool.load_dataset(workspace=tool.work)
    folds, patients = make_split(dataset, SplitOptions(folds=3)), np.array(dataset.samples["patient"])
    for place in folds.places:
        training, test = folds.rows(*place)
        assert len(test) == 8 and set(patients[training]).isdisjoint(patients[test])
    assert tool.json("ingest", "old", "new", "--separate-patients")["patients"] == 24


def test_the_data_may_show_that_sources_number_separately(tool):
    write_years(tool, sexes="MF")
    result = tool.json("ingest", "old", "new")
    assert result["patients"] == 24 and "number their patients separately" in result["decisions"][-1]


def test_evaluate_scores_no_training_patient_and_the_report_says_what_was_decided(tool):
    write_years(tool)
    write_dicoms(tool.folder / "more", {f"{TWO[p % 2]}/{p}": {"PatientID": f"t-{p}"} for p in range(9, 15)}, 300)
    for source in ("old", "new", "more"):
        tool("ingest", source, "--size", 32)
    tool("train", "--dataset", "old", "--name", "m", *TINY, "--modes", 1, "--folds", 2)
    assert "--separate-patients" in tool("evaluate", "m", "--dataset", "new", code=1).stderr
    assert tool.json("evaluate", "m", "--dataset", "new", "--separate-patients")["images"] == 12
    result = tool.json("evaluate", "m", "--dataset", "more")
    assert (result["images"], result["same_patient"]) == (3, 3)
    tool("report")
    methods = (tool.work / "report/methods.txt").read_text()
    assert "The labels come from the folders. The patient ids come from the DICOM headers." in methods


def test_hospitals_and_held_out_rows_as_people_mark_them(tool):
    write_images(tool.folder / "data", FILES)
    hospitals, marks = (
        ["North", "north ", "NORTH.", "North", *["South"] * 8],
        [*["Train"] * 4, *["val"] * 4, *["Hold-out"] * 4],
    )
    with_table(tool, hospital=hospitals, split=marks)
    dataset = cxrtool.load_dataset(workspace=tool.work)
    assert make_split(dataset, SplitOptions("column=Hospital")).record.fold_names == ["North", "South"]
    training, test = (
        set(np.array(dataset.samples["file"])[rows]) for rows in make_split(dataset, SplitOptions("given")).rows(1, 1)
    )
    assert (training, test) == (set(FILES[:8]), set(FILES[8:]))
    with_table(tool, split=[*marks[:10], "site B", "site B"])
    assert "'site B'" in tool("train", "--split", "given", code=2).stderr


def test_missing_ids_are_a_warning_only_for_a_study_of_their_class(tool):
    classes = ("covid", "normal", "pneumonia")
    names = [f"{label}/{label}{number}.png" for label in classes for number in range(6)]
    write_images(tool.folder / "data", names)
    ids = ((name, f"P{at // 2}" if at >= 6 else "unknown") for at, name in enumerate(names))
    tool.write("data/patients.csv", [("file", "patient"), *ids])
    tool("ingest")
    assert "6 of covid" in tool("split", "--folds", 2).stderr
    assert "no patient id" not in tool("split", "--folds", 2, "--classes", "normal,pneumonia").stderr
