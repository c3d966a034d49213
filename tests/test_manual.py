"""The manual: its commands are run as they are printed, and its links and generated pages are checked."""

import ast
import csv
import http.server
import io
import os
import re
import threading
from collections import deque
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from unittest import mock

import pytest

from cxrtool.api.options import COMMANDS
from cxrtool.execution import slurm
from cxrtool.execution.fold import train_fold
from cxrtool.models import hub
from cxrtool.models.registry import MODELS
from cxrtool.options import declared
from scripts import reference
from tests import manual, weights
from tests.support import ROOT, in_this_process, read_csv


@pytest.fixture(scope="module", autouse=True)
def small_models(tmp_path_factory):
    """The commands stay as they are printed, so it is the models that shrink. Nothing is downloaded."""
    file = weights.generate("dinov2_small", tmp_path_factory.mktemp("revision") / hub.WEIGHTS_FILE)
    multiscale, fusion = MODELS["multiscale"], MODELS["fusion"]
    small = {
        "multiscale": replace(multiscale, size=16, training={"epochs": 1}),
        "fusion": replace(fusion, for_scans=fusion.for_scans | {"grid": 2}),
    }
    with (
        mock.patch.dict(MODELS, small),
        mock.patch("cxrtool.training.choosing._size_for", return_value=28),
        mock.patch.object(hub, "download", return_value=file),
    ):
        yield


def test_the_tutorial(tool, monkeypatch):
    tool.write("mirror/ee3e2cffc0824711bed675275506b26f19be7198.zip", manual.dataset_a())
    tool.write("downloads/kermany.zip", manual.kermany())
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tool.folder / "mirror")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("CXRTOOL_MIRROR", f"http://127.0.0.1:{server.server_port}")
        manual.follow("docs/tutorial.md", tool)
        server.shutdown()
    compared = [{row["first"], row["second"]} for row in read_csv(tool.folder / "manuscript/comparisons.csv")]
    assert compared == [{"fusion", "multiscale"}, {"fusion@children", "multiscale@children"}]
    methods = (tool.folder / "manuscript/methods.txt").read_text()
    assert "We used 24 images" in methods and "We excluded 12 files of classes outside this study" in methods
    assert "no patient id (" not in (tool.folder / "manuscript/index.html").read_text()
    promised = re.findall(r"`((?:tables/|figures/)[\w.-]+|\w+\.(?:txt|csv))`", (ROOT / "docs/tutorial.md").read_text())
    assert len(promised) > 8 and not [name for name in promised if not (tool.folder / "manuscript" / name).exists()]


def test_the_dicom_guide(tool):
    manual.write_x_ray_export(tool)
    manual.follow("docs/guides/dicom.md", tool)
    rows = read_csv(tool.work / "report/predictions.csv")
    assert {int(row["patient"]): row["label"] for row in rows} == {
        4711 + number: ("pneumonia", "normal")[number % 2] for number in range(24)
    }
    assert all(file.endswith("IM0") for file in tool.labels()) and (tool.folder / "masks.png").exists()


def test_the_guide_to_nih_and_chexpert(tool):
    manual.write_nih_and_chexpert(tool)
    manual.follow("docs/guides/nih-chexpert.md", tool)
    outside = [row for row in read_csv(tool.work / "report/predictions.csv") if row["run"] == "fusion@chexpert"]
    assert len(outside) == 30 and all("frontal" in row["file"] and row["p_Effusion"] for row in outside)


def test_the_ct_guide(tool):
    manual.write_ct_export(tool)
    *_, predicted = manual.follow("docs/guides/ct.md", tool).values()
    assert len(read_csv(tool.work / "report/predictions.csv")) == 16
    assert [row["key_slices"].count("|") for row in csv.DictReader(io.StringIO(predicted))] == [2, 2]
    assert list(tool.folder.glob("why/**/*.png"))


def test_the_pytorch_guide(tool, monkeypatch):
    def guess(tool, name):
        """PyTorch is too large to install for one script, so this writes the same table."""
        ast.parse((tool.folder / name).read_text())
        rows = read_csv(tool.folder / "folds.csv")
        scored = [(*row.values(), at / len(rows), 1 - at / len(rows)) for at, row in enumerate(rows)]
        tool.write("predictions.csv", [(*rows[0], "p_clear", "p_diffuse"), *scored])

    if not (find_spec("torch") and find_spec("pandas")):
        monkeypatch.setattr(manual, "run_script", guess)
    manual.write_images_and_labels(tool)
    manual.follow("docs/guides/pytorch.md", tool)
    assert [(row["first"], row["second"]) for row in read_csv(tool.work / "report/comparisons.csv")] == [
        ("mine", "fusion")
    ]


def test_the_cluster_guide(tool, monkeypatch):
    """The folds are trained here. test_slurm.py has the real cluster."""
    submitted = []

    def run(jobs, hardware, tick):
        submitted.append((len(jobs), hardware.cluster.minutes, hardware.cluster.mem))
        return in_this_process(train_fold, deque(jobs), 1, [], tick)

    tool.write("bin/sbatch", "").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.folder / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "run", run)
    manual.write_images_and_labels(tool)
    manual.follow("docs/guides/cluster.md", tool)
    assert submitted == [(15, 120, "8G")] and (tool.work / "reports/study/index.html").exists()


def test_the_onnx_guide(tool):
    manual.write_images_and_labels(tool)
    *_, script, predicted = manual.follow("docs/guides/onnx.md", tool).values()
    (row,) = csv.DictReader(io.StringIO(predicted))
    assert ast.literal_eval(script) == pytest.approx(
        {name: float(row[f"p_{name}"]) for name in ("clear", "diffuse")}, abs=1e-3
    )


def test_every_guide_is_followed():
    guides = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/guides/*.md")}
    assert guides == set(re.findall(r'follow\("(docs/guides/.*?)"', (ROOT / "tests/test_manual.py").read_text()))


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_names_only_commands_options_and_places_that_exist(page, tool):
    for language, text in manual.blocks(page):
        for program, *words in manual.commands(text) if language == "sh" else ():
            if program == "cxrtool":
                with mock.patch("cxrtool.cli.commands.resolve_name"), mock.patch("cxrtool.cli.commands._show"):
                    tool(*words)
            elif program == "python" and words[0] == "-m":
                assert find_spec(words[1]), words
    flags = {each.flag for group in COMMANDS.values() for each in declared(group).values()} | {"--json", "--help"}
    assert set(re.findall(r"(?<= `)--[a-z-]+", page.read_text())) <= flags
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists() and (not anchor or anchor in anchors(path)), f"{target}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_reference_pages_are_those_that_the_code_gives():
    for path, text in reference.pages().items():
        assert path.read_text() == text, "Run: make docs"
