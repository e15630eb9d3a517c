"""Following "Add a kind of job" takes one new folder and one line, and the kind then runs."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from muster.api.installation import names as installation
from muster.install import apply
from muster.install.manifests import release
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import Resource
from muster.local.components import Component
from tests.support import accounts, manifests
from tests.support.controller import Controller
from tests.support.kubectl import KINDS, Kubectl, dig
from tests.support.kubelets import FakeKubelets
from tests.support.plane import prepared

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/adding-a-kind.md").read_text()
FILES = dict(re.findall(r"(?s)\n`src/(\S+\.py)`\n\n```python\n(.*?)```", PAGE))
(LINE,) = re.findall(r"registry\.py`:\n\n```text\n(.*\n)```", PAGE)
(MANIFEST,) = re.findall(r"(?s)```yml\n(.*?)```", PAGE)

PRINT_RIGHTS = """
import json
from muster.install.manifests import release, values
parts = release.parts("muster-system", release.inputs_of(values.Values()))
print(json.dumps(parts["roles"] + parts["policies"]))
"""


@pytest.fixture
def python(tmp_path):
    """The command for a Python whose muster has been changed as the page says."""
    source = tmp_path / "src"
    shutil.copytree(ROOT / "src", source)
    (folder,) = {(source / name).parent for name in FILES}
    folder.mkdir()
    for name, text in FILES.items():
        (source / name).write_text(text)
    registry = source / "muster/integrations/registry.py"
    registry.write_text(registry.read_text().replace(",\n]\n", f",\n    {LINE}]\n", 1))
    return "env", f"PYTHONPATH={source}", sys.executable


@pytest.fixture
async def plane(programs, tmp_path_factory):
    """One of its own, which has nothing of muster's yet."""
    plane = prepared(tmp_path_factory.mktemp("plane"), programs)
    await plane.start()
    await plane.start_component(Component.CONTROLLER_MANAGER, Component.SCHEDULER)
    yield plane
    await plane.stop()


@pytest.fixture
async def kubectl(plane, monkeypatch):
    monkeypatch.setitem(KINDS, "ToyJob", (Resource("example.org/v1", "toyjobs"), True))
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        yield Kubectl(client, "default", plane)


@pytest.fixture
async def muster(python, plane, kubectl, tmp_path):
    """Its controller, with the CRDs and no more than the rights that it generates."""
    admin, account = plane.kubeconfig, tmp_path / "account"
    controller = Controller(account, tmp_path, admin=admin)
    controller.program = (*python, "-m", "muster")
    await controller.command("install", "--crds-only")
    printed = await asyncio.to_thread(subprocess.check_output, [*python, "-c", PRINT_RIGHTS])
    namespace = release.namespace_of(installation.NAMESPACE)
    await apply.apply(kubectl.client, [namespace, *json.loads(printed), accounts.REGISTRAR])
    await accounts.log_in(kubectl.client, admin, installation.NAMESPACE, installation.NAME, account)
    yield await controller.start()
    await controller.stop()
    assert "Traceback" not in controller.log
    assert controller.forbidden == []


def toy_job(name):
    """The page's, with the label by which the fake kubelets know a pod's job."""
    job = yaml.safe_load(MANIFEST) | {"metadata": {"name": name}}
    job["spec"]["template"]["metadata"] = {"labels": {"job-name": name}}
    return job


async def test_the_toy_kind_is_checked_queued_run_and_shown(muster, kubectl, tmp_path):
    (misspelt := tmp_path / "misspelt.yaml").write_text(MANIFEST.replace("replicas", "replica"))
    assert "does not act on spec.replica" in await muster.command("check", misspelt)

    await kubectl.create(manifests.node("node"), *manifests.queue(cpu="200m"))
    await kubectl.until("ServiceAccount", "default")
    kubelets = FakeKubelets(kubectl)
    running = asyncio.create_task(kubelets.run())
    await kubectl.create(toy_job("toy"))
    await kubelets.running("toy", 2)
    await kubectl.usage("team", {"any/cpu": "200m"})

    await kubectl.create(toy_job("second"))
    await kubectl.waits("second", "Quota", kind="ToyJob")
    assert "waiting for quota" in await muster.command("why", "toyjob/second")

    await kubelets.finish("toy", 2)
    await kubectl.until("ToyJob", "toy", lambda job: dig(job, "status.phase") == "Completed")
    first, _ = await kubelets.running("second", 2)
    await kubelets.exit(first, code=1)
    await kubectl.until("ToyJob", "second", lambda job: dig(job, "status.phase") == "Failed")
    await kubectl.usage("team", {})
    running.cancel()
