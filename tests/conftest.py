import os

import pytest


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
