import os
import shutil
import subprocess
import sys

from tests import weights
from tests.support import ROOT, TINY


def test_a_built_wheel_runs_the_four_commands_without_keras_where_it_has_no_use(tool, source, tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "cxrtool", project / "cxrtool")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--no-build-isolation",
            "--target",
            site,
            project,
        ],
        check=True,
    )
    shutil.move(source, tool.folder / "data")

    def without(module, *arguments, code=0):
        (broken := tmp_path / module).mkdir(exist_ok=True)
        (broken / f"{module}.py").write_text("raise ImportError('it was imported')")
        tool.process(*arguments, env={"PYTHONPATH": f"{broken}:{site}"}, code=code)

    where = subprocess.run(
        [sys.executable, "-c", "import cxrtool; print(cxrtool.__file__)"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert where.stdout.startswith(str(site))
    train = ["train", *TINY, "--modes", 1, "--holdout", 0.3]
    without("numpy", "--help")
    without("keras", "ingest")
    without("keras", "decompose")
    without("keras", *train, code=1)
    without("jax", *train)
    without("keras", *train)
    without("keras", "report")
    assert "Keras cannot start" not in (tool.work / "report/index.html").read_text()
    (run,) = (each["name"] for each in tool.json("status")["runs"])
    without("keras", "predict", run, "data/focal", "--explain", "why")
    without("keras", "export", run, "run.onnx")
    file = weights.generate("efficientnet_b0_mid", tmp_path / "weights")
    frozen = ["--set", "backbone=efficientnet_b0_mid", "--set", f"weights={file}", "--size", 32, "--holdout", 0.3]
    without("keras", "train", "--model", "fusion", "--region", "lungs", "--name", "frozen", *frozen)
    without("keras", "predict", "frozen", "data/focal", "--explain", "why")
