import os
import subprocess
import sys

import numpy as np

import cxrtool
from cxrtool.models.registry import MODELS
from tests.support import ROOT, read_csv


def test_the_contract_holds_on_jax_and_its_models_predict_the_same_here(tmp_path, phantom_folder):
    command = [sys.executable, "-m", "pytest", "-q", "tests/test_models.py", f"--basetemp={tmp_path / 'jax'}"]
    environment = {**os.environ, "KERAS_BACKEND": "jax", "KEEP_MODELS_IN": str(tmp_path)}
    finished = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout
    for name in MODELS:
        model, rows = cxrtool.load_run(tmp_path / f"{name}.zip"), read_csv(tmp_path / f"{name}.csv")[::9]
        expected = [[float(row[f"p_{label}"]) for label in model.classes] for row in rows]
        np.testing.assert_allclose(
            model.predict(phantom_folder / row["file"] for row in rows), expected, atol=1e-4, err_msg=name
        )
