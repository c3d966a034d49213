import os
import shutil

import pytest

from cxrtool.sources import phantoms
from tests.support import Tool


def pytest_configure(config):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))


@pytest.fixture(scope="session")
def phantom_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources") / "phantoms"
    phantoms.write(folder, 24)
    return folder


@pytest.fixture
def source(phantom_folder, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(phantom_folder, tmp_path / "phantoms")


@pytest.fixture
def tool(tmp_path):
    return Tool(tmp_path)


@pytest.fixture
def ingested(tool, phantom_folder):
    tool("ingest", phantom_folder, "--size", 64)
    return tool
