"""What depends on the old system is named, and stops a take-over. Then the take-over itself."""

import json

import pytest

from muster.cli.check.cluster import check_cluster
from muster.cli.commands.install import install, uninstall
from muster.cli.options import Target
from muster.integrations.volcano.integration import VOLCANO
from muster.kube.errors import Forbidden, KubeError
from muster.kube.resource import CONFIG_MAPS, CRDS, Json, Key
from muster.migration import takeover
from tests.support import dependents, incumbents, manifests
from tests.support.dependents import QUEUED, apps, custom, pod, title
from tests.support.incumbents import owned
from tests.support.manifests import KUEUE, manifest
from tests.support.waiting import until

FOR_VOLCANO = dependents.VOLCANO
GROUP = "scheduling.volcano.sh/v1beta1"
SHARING = {"preemptionStrategies": ["LessThanInitialShare"]}
CONFIGURATION = {"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration"}


async def create_dependents(client):
    """Returns what must be found."""
    bodies = [*dependents.FOUND, *dependents.SPARED, manifests.workload("any")]
    for version, kind in {(each["apiVersion"], each["kind"]) for each in bodies}:
        group, _, name = version.rpartition("/")
        if "." in group:
            plural = incumbents.address(custom(version, kind, "any"))[0].plural
            definition = incumbents.definition(plural, group, kind, name)
            definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
            del definition["spec"]["versions"][0]["subresources"]  # so that a status can be created
            await client.create(CRDS, "", definition)
    made = {title(body): await incumbents.create(client, body) for body in bodies[:-1]}

    scheduler = incumbents.deployment("volcano", "volcanosh/vc-scheduler:v1")
    scheduler["spec"]["template"]["spec"]["containers"][0]["args"] = ["--scheduler-name=batch"]
    found = [
        pod("for-its-other-name", schedulerName="batch"),
        pod("for-volcano", **FOR_VOLCANO),
    ]
    spared = [
        manifests.job("stored-unchanged", pod=FOR_VOLCANO),
        owned(pod("injected", **FOR_VOLCANO), made["Notebook lab"]),
        scheduler,
        owned(apps("ReplicaSet", "old-revision", **FOR_VOLCANO), made["Deployment plain"]),
        owned(pod("named-by-its-owner", **FOR_VOLCANO), made["StatefulSet for-volcano"]),
        owned(pod("of-a-job", QUEUED, **FOR_VOLCANO), made["Job gang"]),
        owned(custom(GROUP, "PodGroup", "of-a-job"), made["PyTorchJob train"]),
        custom(GROUP, "PodGroup", "ended") | {"status": {"phase": "Completed"}},
        custom("example.com/v1", "Novelty", "ended", QUEUED)
        | {"status": {"conditions": [incumbents.condition("Completed")]}},
    ]
    for body in (*found, *spared):
        await incumbents.create(client, body)
    return {title(body).replace(" ", " default/") for body in (*dependents.FOUND, *found)}


async def refusal(client, leave=(), **options):
    with pytest.raises(KubeError, match="nothing was changed") as raised:
        await takeover.plan(client, leave, take_over=True, **options)
    lines = str(raised.value).splitlines()
    return {line.strip().partition(":")[0] for line in lines if line.startswith("  ")}


async def test_what_only_the_old_system_serves_stops_a_take_over(plane, kubectl, monkeypatch):
    client = kubectl.client
    expected = await create_dependents(client)
    monkeypatch.setattr(takeover, "MOST_OBSTACLES_SHOWN", 100)

    findings, _ = await check_cluster(client, "")
    errors = (f for f in findings if f.severity == "error" and "does not exist" not in f.message)
    assert sorted(each.object for each in errors) == sorted(expected)
    assert await refusal(client) == expected

    beside_volcano = await refusal(client, [VOLCANO])
    assert {"MultiKueueCluster default/far", "MXJob default/mx"} < beside_volcano
    assert not {"Numatopology default/numa", "Pod default/for-volcano"} & beside_volcano
    kinds = {each.split()[0] for each in expected}
    assert await refusal(client, abandon=kinds - {"Numatopology"}) == {"Numatopology default/numa"}

    target = Target(kubeconfig=plane.kubeconfig)
    await kueues_settings_are_carried_over(client, target, kinds)
    await the_old_chart_cannot_delete_the_crds(client)
    await a_cohort_is_left_as_kueue_spells_it(kubectl, target)


async def kueues_settings_are_carried_over(client, target, abandon):
    mappings = [{"name": "gpus", "deviceClassNames": ["gpu.example.com"]}]
    shared = {"fairSharing": SHARING, "resources": {"deviceClassMappings": mappings}}
    text = json.dumps(CONFIGURATION | shared | {"webhook": {"port": 9443}})
    kueue = incumbents.deployment("kueue", "kueue:v1")
    kueue["spec"]["template"]["spec"]["volumes"] = [{"name": "a", "configMap": {"name": "kueue"}}]
    for body in (kueue, manifest("v1", "ConfigMap", "kueue", data={"config.yaml": text})):
        await incumbents.create(client, body)
    options = {"crds_only": False, "dry_run": False, "take_over": True, "abandon": abandon}

    await install(target, "ours:1", None, "0s", **options)

    stored = await client.get(CONFIG_MAPS, Key("muster-system", "muster"), Json)
    assert json.loads(stored["data"]["config.yaml"]) == CONFIGURATION | shared


async def the_old_chart_cannot_delete_the_crds(client):
    async def refused():
        try:
            await client.write("DELETE", CRDS.path("", f"workloads.{KUEUE}"), {"dryRun": ["All"]})
        except Forbidden as error:
            return str(error)

    assert "muster uninstall --delete-crds" in await until(refused)


async def a_cohort_is_left_as_kueue_spells_it(kubectl, target):
    await kubectl.create(manifests.cluster_queue(version="v1beta1", cohort="all"))

    await uninstall(target, "0s", delete_jobs=False, delete_crds=False)

    spec = (await kubectl.get("ClusterQueue", "team"))["spec"]
    assert (spec.get("cohort"), spec["cohortName"]) == (None, "all")
    assert await kubectl.list("ValidatingAdmissionPolicy") == []
    assert await kubectl.list("MutatingWebhookConfiguration") == []
