import contextlib
import csv
import io
import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import onnx
import pydicom
import pytest
from click.testing import CliRunner
from pydicom.dataset import Dataset, FileMetaDataset

import cxrtool
from cxrtool.cli import main
from cxrtool.execution import workers
from cxrtool.store.workspace import Workspace

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "data").exists(), reason="the real data is absent")
TINY = ["--size", 32, "--set", "widths=4,8", "--set", "dense=16", "--epochs", 2]


def in_this_process(function, jobs, threads, environments, tick):
    while jobs:
        job = jobs.popleft()
        try:
            function(job)
            yield job, None
        except Exception as error:
            yield job, error


class Tool:
    """The command line in a folder of its own. Calling it skips process start-up; `process` is the real thing."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.work = self.folder / "work"

    @property
    def workspace(self):
        return Workspace.open(self.work)

    def __call__(self, *arguments, code=0):
        with contextlib.chdir(self.folder), mock.patch.object(workers, "run", in_this_process):
            words = ["--workspace", str(self.work), *map(str, arguments)]
            result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code in np.atleast_1d(code), result.output
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def start(self, *arguments, prefix=(), env=None, **options):
        command = [*prefix, sys.executable, "-m", "cxrtool", *map(str, arguments)]
        environment = {**os.environ, "CXRTOOL_WORKSPACE": str(self.work), **(env or {})}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=environment, **pipes, **options)

    def process(self, *arguments, code=0, **options):
        started = self.start(*arguments, **options)
        out, err = started.communicate(timeout=400)
        assert started.returncode == code, out + err
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, code, out, err)

    def samples(self, name=None):
        return cxrtool.load_dataset(name, self.work).samples

    def labels(self, name=None):
        """Each sample's label, by its file."""
        found = self.samples(name)
        return dict(zip(found["file"], found["label"]))

    def groups(self, name=None):
        """The sets of files that no fold may divide."""
        found, files = self.samples(name), defaultdict(set)
        for source, file, group in zip(found["source"], found["file"], found["group"]):
            files[group].add(file if len(set(found["source"])) == 1 else f"{source}/{file}")
        return set(map(frozenset, files.values()))

    def write(self, name, content):
        """Bytes, text, or the rows of a table."""
        if not isinstance(content, bytes | str):
            content = "".join(",".join(map(str, row)) + "\n" for row in content)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / name

    def stored(self):
        return sorted(path.relative_to(self.work) for path in self.work.glob("store/*/*"))

    def scores(self):
        """Every fold's probabilities, by its key."""
        return {
            path.parent.name: np.load(path)["probabilities"].tolist()
            for path in self.work.glob("store/folds/*/scores.npz")
        }


def code_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as handle:
        return list(csv.DictReader(handle))


def run_onnx(path, images):
    """As a program without cxrtool would."""
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(["probabilities"], {"images": images})[0]


def require_onnx_to_predict_the_same(tool, run, dataset):
    images = cxrtool.load_dataset(dataset, tool.work).images(slice(40))
    tool("export", run, "model.onnx")
    model, path = cxrtool.load_run(run, tool.work), tool.folder / "model.onnx"
    expected = model.predict(images, force=True)
    assert np.ptp(expected, 0).max() > 0.004
    np.testing.assert_allclose(run_onnx(path, images), expected, atol=1e-3)
    metadata = {each.key: each.value for each in onnx.load(path).metadata_props}
    assert json.loads(metadata["classes"]) == model.classes and "not diagnosis" in metadata["notice"]


def noise(seed, size=32):
    return np.random.default_rng(seed).integers(0, 256, (size, size), np.uint8)


def write_images(folder, names, start=0):
    for seed, name in enumerate(names, start):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(cv2.imencode(".png", noise(seed))[1])
    return folder


def dicom(stored, **fields):
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.SOPClassUID, header.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    header.set_pixel_data(stored, fields.pop("PhotometricInterpretation", "MONOCHROME2"), fields.pop("BitsStored", 16))
    header.update(fields)
    buffer = io.BytesIO()
    header.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def write_dicoms(folder, headers, start=0):
    """A picture of noise for each path, with that path's header fields."""
    for seed, (name, fields) in enumerate(headers.items(), start):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(dicom(noise(seed), BitsStored=8, **fields))


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)
