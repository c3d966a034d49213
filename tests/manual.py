"""Following a page of the manual as a reader would, on made-up data."""

import io
import re
import shlex
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import openpyxl

from cxrtool.sources import phantoms
from tests import ct
from tests.support import ROOT, dicom

PAGES = sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")])


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(text):
    return [words for line in text.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


def follow(page, tool):
    """Saves each block that starts with a file's name, and types each command. Returns what each printed."""
    printed = {}
    for language, text in blocks(ROOT / page):
        if name := re.match(r"# (\w+\.(?:py|toml))\n", text):
            tool.write(name[1], text)
        for program, *words in commands(text) if language == "sh" else ():
            if program == "cxrtool":
                printed[shlex.join(words)] = tool(*words).stdout
            elif program == "python":
                printed[shlex.join(words)] = run_script(tool, *words)
            else:
                assert program == "pip", f"{program} cannot be followed"
    return printed


def run_script(tool, name):
    ran = subprocess.run([sys.executable, name], cwd=tool.folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def film(label, *seed):
    return phantoms.draw(label, np.random.default_rng([len(label), *seed]), 64)[0]


def png(label, *seed):
    return cv2.imencode(".png", film(label, *seed))[1].tobytes()


def table(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def dataset_a():
    top, files = "COVID-19-ee3e2cf/X-Ray Image DataSet", {"COVID-19-ee3e2cf/README.md": ""}
    for number in range(12):
        files[f"{top}/Covid-19/case-{number}.png"] = png("focal", 1, number)
        files[f"{top}/No_findings/{number + 1:08}_000.png"] = png("clear", 1, number)
        files[f"{top}/Pneumonia/{number + 101:08}_000.png"] = png("diffuse", 1, number)
    return zipped(files)


def kermany():
    files = {}
    for number in range(20):
        part = "chest_xray/train" if number % 4 else "chest_xray/test"
        files[f"{part}/NORMAL/IM-{number:04}-0001.png"] = png("clear", 2, number)
        files[f"{part}/PNEUMONIA/person{number}_bacteria_{number}.png"] = png("diffuse", 2, number)
    return zipped(files)


def write_images_and_labels(tool):
    labels = {f"{number}.png": ("clear", "diffuse")[number // 2 % 2] for number in range(32)}
    tool.write("images.zip", zipped({name: png(label, 3, at) for at, (name, label) in enumerate(labels.items())}))
    rows = [(name, label, f"P{at // 2}") for at, (name, label) in enumerate(labels.items())]
    tool.write("labels.csv", [("file", "label", "patient"), *rows])
    tool.write("chest.png", cv2.imencode(".png", cv2.resize(film("clear", 4), (256, 256)))[1].tobytes())


def write_x_ray_export(tool):
    """Each patient has a frontal and a lateral film. The spreadsheet has dropped the ids' leading zeros."""
    book = openpyxl.Workbook()
    book.active.append(["MRN", "Diagnosis", "Ward"])
    for number in range(24):
        book.active.append([4711 + number, ("pneumonia", "normal")[number % 2], ("ICU", "Outpatients")[number // 12]])
        header = {"PatientID": f"{4711 + number:06}", "PatientSex": "MF"[number // 2 % 2], "Modality": "DX"}
        for at, view in enumerate(("PA", "LL")):
            pixels = film(("diffuse", "clear")[number % 2], 5, number, at)
            tool.write(f"export/{number:04X}/IM{at}", dicom(pixels, BitsStored=8, ViewPosition=view, **header))
    book.save(tool.folder / "diagnoses.xlsx")


def write_nih_and_chexpert(tool):
    names = ["Effusion", "Atelectasis", "Cardiomegaly"]
    has = np.random.default_rng(0).random((48, 3)) < 0.4
    files, rows = {}, [("Image Index", "Finding Labels", "Patient ID")]
    for number, own in enumerate(has):
        files[f"images_001/images/{number + 1:08}_000.png"] = png("diffuse" if own[0] else "clear", 6, number)
        rows.append((f"{number + 1:08}_000.png", "|".join(np.compress(own, names)) or "No Finding", number + 1))
    tool.write("nih.zip", zipped(files | {"Data_Entry_2017.csv": table(rows)}))

    rows = [("Path", "Frontal/Lateral", "No Finding", "Pleural Effusion", *names[1:])]
    for number, own in enumerate(has[:30]):
        for at, view in enumerate(("Frontal", "Lateral")):
            path = f"CheXpert-v1.0-small/train/patient{number + 1:05}/study1/view{at + 1}_{view.lower()}.png"
            tool.write(path, png("diffuse" if own[0] else "clear", 7, number, at))
            absent = "-1.0" if number == 7 else ""
            rows.append((path, view, "" if own.any() else "1.0", *("1.0" if each else absent for each in own)))
    tool.write("CheXpert-v1.0-small/train.csv", rows)


def write_ct_export(tool):
    rows = [("Patient ID", "Diagnosis")]
    for number in range(18):
        folder, name = "export" if number < 16 else "new", f"{number + 1:03}"
        for at, content in enumerate(ct.series(ct.chest(number, 4, lesion=[1] * (number % 2)), name)):
            tool.write(f"{folder}/{name}/{at}.dcm", content)
        rows.append((f"P{name}", ("normal", "nodule")[number % 2]))
    tool.write("diagnoses.csv", rows[:17])
