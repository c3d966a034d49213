"""The contributors' page, followed to the letter in a copy of the package."""

import re
import shutil

import pytest
from sklearn.metrics import balanced_accuracy_score

from tests.support import ROOT, code_blocks, read_csv

PAGE = ROOT / "docs/contributing.md"


def test_one_file_and_one_row_add_a_decomposition_a_model_and_a_metric(ingested):
    shutil.copytree(ROOT / "cxrtool", ingested.folder / "cxrtool")  # python -m looks in its own folder first.
    rows = re.findall(r"^    ([A-Z]+): (.*)$", PAGE.read_text(), re.MULTILINE)
    for code, (table, row) in zip(code_blocks(PAGE), rows, strict=True):
        path = ingested.write(code.splitlines()[0].removeprefix("# "), code)
        registry = path.with_name("registry.py")
        registry.write_text(registry.read_text().replace(f"\n{table} = {{\n", f"\n{table} = {{\n    {row}\n"))

    assert "shallow" in ingested.process("train", "--help").stdout
    ingested.process("train", "--model", "shallow", "--set", "gain=2", "--set", "width=4", "--holdout", 0.5)
    ingested.process("report", "--no-heatmaps")
    report = ingested.work / "report"
    assert (
        "Youden" in (report / "index.html").read_text()
        and "of slopes (gain 2.0)" in (report / "methods.txt").read_text()
    )
    (found,) = [row for row in read_csv(report / "metrics.csv") if row["metric"] == "youden[focal]"]
    is_other = (
        [row[column] != "focal" for row in read_csv(report / "predictions.csv")] for column in ("label", "predicted")
    )
    assert (
        float(found["low"]) <= float(found["value"]) == pytest.approx(balanced_accuracy_score(*is_other, adjusted=True))
    )
