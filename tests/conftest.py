import os

import pytest

from tests.support.plane import plane  # noqa: F401

# Each has a cluster of its own, which only one worker should have to start.
KEPT_TOGETHER = ("cli", "kube", "local", "web")
# The folders with the longest groups, so that no worker is left alone with one at the end.
FIRST = ("cli", "clearml", "faults", "local", "migration", "upgrade", "install", "web")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.parent.name not in FIRST)
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in KEPT_TOGETHER else f"{folder}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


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
