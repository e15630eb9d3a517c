"""An upgrade keeps the values that it is not given, even those that a release installed."""

import json
import subprocess

import pytest

from muster.api.installation.names import NAMESPACE
from muster.cli.commands.install import install, uninstall
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.cli.values import GivenValues
from muster.install import apply as install_apply
from muster.install.manifests import release as deploy
from muster.install.manifests.values import Values, as_json, read_values
from muster.kube.resource import Json
from tests.cli.shell import ROOT, Shell, environment
from tests.install.test_chart import EVERYTHING
from tests.support import helm
from tests.upgrade.conftest import release  # noqa: F401
from tests.upgrade.releases import RELEASES

NEWER = {"historySecret": EVERYTHING["historySecret"]}  # than any release
FIRST = {name: EVERYTHING[name] for name in EVERYTHING.keys() - NEWER.keys()} | {"image": "ours:1"}
CHANGES = {
    "replicas": None,
    "imagePullPolicy": None,
    "nodeSelector": {"pool": None, "zone": "a"},
    "config": {"recovery": None},
}
CHANGED = {
    "replicas": 2,
    "imagePullPolicy": "IfNotPresent",
    "nodeSelector": {"zone": "a"},
    "config": {"clearml": EVERYTHING["config"]["clearml"]},
}


async def has(client, values):
    """The pods and their settings are those that a first installation with these would have."""
    wanted = deploy.parts(NAMESPACE, deploy.inputs_of(read_values(values, "")))["controller"]
    for manifest in (each for each in wanted if each["kind"] in ("ConfigMap", "Deployment")):
        resource, key = install_apply.address(manifest)
        stored = await client.get(resource, key, Json)
        anew = manifest | {"metadata": {"name": "anew"}}
        fresh = json.loads(await client.create(resource, NAMESPACE, anew, {"dryRun": "All"}))
        assert (stored.get("spec"), stored.get("data")) == (fresh.get("spec"), fresh.get("data"))


async def upgrades_keep_values(client, upgrade):
    assert {*FIRST, *NEWER, "resetValues"} == as_json(Values()).keys()
    await upgrade(NEWER | {"image": "ours:2"})
    await has(client, FIRST | NEWER | {"image": "ours:2"})
    await upgrade(CHANGES)
    await has(client, FIRST | NEWER | {"image": "ours:2"} | CHANGED)
    await upgrade({"image": "ours:3", "resetValues": True})
    await has(client, {"image": "ours:3"})


@pytest.fixture
async def target(plane):
    yield (target := Target(kubeconfig=plane.kubeconfig))
    await uninstall(target, "0s", delete_jobs=False, delete_crds=False)


@pytest.fixture
def written(tmp_path):
    def write(values):
        (path := tmp_path / "values.yaml").write_text(json.dumps(values))
        return path

    return write


async def test_with_muster_install(release, target, kubectl, written, tmp_path, capsys):  # noqa: F811
    async def upgrade(values):
        await install(target, None, written(values), "0s", crds_only=False, dry_run=False)

    old = Shell(environment(tmp_path) | release, tmp_path, (f"--kubeconfig={target.kubeconfig}",))
    await old.ok("install", "--values", written(FIRST), "--timeout=0s")

    await upgrades_keep_values(kubectl.client, upgrade)

    said = capsys.readouterr().err
    assert "keeping from the installation: imagePullPolicy, imagePullSecrets, replicas" in said


@pytest.mark.usefixtures("release")  # which skips the test in a checkout without the history
@pytest.mark.parametrize("commit", RELEASES.values(), ids=RELEASES)
async def test_with_helm(commit, target, kubectl, written, tmp_path):
    async def upgrade(values, chart=helm.CHART):
        where = (f"--kubeconfig={target.kubeconfig}", f"-n={NAMESPACE}", "--create-namespace")
        options = ("--install", "--skip-crds", f"--values={written(values)}")
        await helm.run(tmp_path, "upgrade", "muster", chart, *where, *options)

    await upgrade(FIRST, chart_of(commit, tmp_path))

    await upgrades_keep_values(kubectl.client, upgrade)


async def test_values_that_the_api_server_refuses_change_nothing(target, kubectl, written):
    values = written({"tolerations": [{"operator": "exists"}]})
    with pytest.raises(CommandError, match=r"values\.yaml: .*tolerations\[0\]\.operator"):
        await install(target, "ours:1", values, "0s", crds_only=False, dry_run=False)
    assert await install_apply.find(kubectl.client) is None


def chart_of(commit, folder):
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "charts/muster"])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    return folder / "charts/muster"


def test_a_setting_of_kueues_that_is_refused_can_be_replaced():
    mapping = {"name": "gpus", "deviceClassNames": ["gpu.example.com"]}
    kueues = {"resources": {"deviceClassMappings": [mapping | {"sources": [{"counter": {}}]}]}}
    with pytest.raises(CommandError, match=r"Kueue's settings: .*sources .*`config:`.*--values"):
        GivenValues({"image": "ours:1"}, "the options").over_kueues(kueues, {})
    ours = {"image": "ours:1", "config": {"resources": {"deviceClassMappings": [mapping]}}}
    merged = GivenValues(ours, "values.yaml").over_kueues(kueues, {})
    assert merged.settings.device_class_mappings() == {"gpu.example.com": "gpus"}
