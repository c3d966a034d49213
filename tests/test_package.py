import os
import shutil
import subprocess
import sys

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

    def imported(*arguments):
        log = tool.process(*arguments, env={"PYTHONPATH": str(site), "PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}

    where = subprocess.run(
        [sys.executable, "-c", "import cxrtool; print(cxrtool.__file__)"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert where.stdout.startswith(str(site))
    train = ["train", *TINY, "--modes", 1, "--holdout", 0.3]
    assert "numpy" not in imported("--help")
    assert "keras" not in imported("ingest") | imported("decompose")
    assert "keras" in imported(*train)
    assert "keras" not in imported(*train) | imported("report")
    assert (tool.work / "report/index.html").exists()
