import subprocess
import sys

import pytest

from tests.cli.shell import ROOT, environment
from tests.upgrade.releases import RELEASES


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """The variable with which `python -m muster` is a release, taken from git's history."""
    folder, commit = tmp_path_factory.mktemp("release"), RELEASES[request.param]
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "src"], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {commit}; run `git fetch --unshallow`")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    variable = {"PYTHONPATH": str(folder / "src")}
    where = [sys.executable, "-c", "import muster; print(muster.__file__)"]
    found = subprocess.check_output(where, env=environment(folder) | variable, text=True)
    assert found.startswith(str(folder))
    return variable
