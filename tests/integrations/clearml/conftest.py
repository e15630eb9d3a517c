"""With `MUSTER_TEST_CLEARML=URL,ACCESS_KEY,SECRET_KEY`, these tests use that real server.

test_real_agent.py then runs too, with the `clearml` and `clearml-agent` packages of the Python that
`MUSTER_TEST_CLEARML_PYTHON` names. All three contact public hosts, unless they have no network.
"""

import os
import secrets

import aiohttp
import pytest

from muster.controller.http import listening
from tests.controller.conftest import become, controller, kubectl, kubelets  # noqa: F401
from tests.integrations.clearml import stand_in
from tests.integrations.clearml.harness import ClearML, Gateway

REAL = os.environ.get("MUSTER_TEST_CLEARML")
collect_ignore = [] if REAL else ["test_real_agent.py"]


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
async def clearml(session):
    if REAL:
        url, *keys = REAL.split(",")
        yield ClearML(session, url, keys)
        return
    async with listening(stand_in.StandIn().app(), "127.0.0.1", 0) as port:
        yield ClearML(session, f"http://127.0.0.1:{port}", stand_in.KEYS)


@pytest.fixture
async def gateway(session, clearml, monkeypatch, tmp_path):
    """The environment names it as the ClearML server."""
    gateway = Gateway(session, clearml.url)
    async with listening(gateway.app(), "127.0.0.1", 0) as port:
        for name in [name for name in os.environ if name.startswith("CLEARML_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("CLEARML_API_HOST", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("CLEARML_API_ACCESS_KEY", clearml.keys[0])
        monkeypatch.setenv("CLEARML_API_SECRET_KEY", clearml.keys[1])
        yield gateway
        gateway.open.set()


@pytest.fixture
def queue_name():
    """Long, and with spaces, as nothing in Kubernetes may be."""
    return f"The vision team's (A100) queue, for jobs that can wait for days {secrets.token_hex(4)}"
