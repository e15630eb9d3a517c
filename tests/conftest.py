import os

import pytest

from muster.local import binaries
from tests.support.plane import plane  # noqa: F401
from tests.support.postgres import postgres  # noqa: F401

# The tests of each of these folders share a cluster, which only one worker should have to start.
KEPT_TOGETHER = ("cli", "kube", "local", "web")
# These files start their own clusters, so any worker may run them.
ON_THEIR_OWN = (
    "cli/test_examples.py",
    "local/test_control_plane.py",
    "local/test_up_and_down.py",
    "local/test_without_namespaces.py",
)
# The folders with the longest groups go first, so that no worker is left with one at the end.
FIRST = (
    *("cli", "faults", "web", "upgrade", "local", "migration", "install", "kube", "clearml"),
    "managed_cluster",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    ranks = {folder: rank for rank, folder in enumerate(FIRST)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))
    for item in items:
        if "programs" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
        folder = item.path.parent.name
        file = f"{folder}/{item.path.name}"
        together = folder in KEPT_TOGETHER and file not in ON_THEIR_OWN
        item.add_marker(pytest.mark.xdist_group(folder if together else file))


@pytest.fixture(scope="session")
def programs():
    """The folder with Kubernetes' programs. A test that depends on it is marked `cluster`."""
    return binaries.ensure()


@pytest.fixture(scope="session", autouse=True)
def no_cluster_of_the_users(tmp_path_factory):
    """Whatever a test forgets to say, it cannot find the user's own clusters."""
    nowhere = tmp_path_factory.mktemp("nowhere")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(nowhere / "kubeconfig"))
        patch.setenv("MUSTER_HOME", str(nowhere / "home"))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = (
            "failed",
            f"nothing may be skipped in CI: {report.longrepr}",
        )
    return report
