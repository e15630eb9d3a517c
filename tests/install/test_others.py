"""Neither Helm nor `muster install` starts a controller beside another."""

import asyncio
import contextlib
import json

import pytest

from muster import keys
from muster.api.k8s.crd import MANAGED_BY
from muster.api.k8s.meta import reader
from muster.cli.commands.install import install, uninstall
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.core.model.admission import Admission
from muster.install import apply as install_apply
from muster.install.objects import delete_if_exists
from muster.integrations.clearml import job as clearml
from muster.integrations.jobset.queued import QueuedJobSet
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.errors import Conflict, KubeError
from muster.kube.resource import CRDS, Json, Key
from muster.local.ports import Port
from tests.support import helm, incumbents, jobset_controller, jobsets, kuberay, manifests
from tests.support.manifests import KUEUE, manifest
from tests.support.waiting import until

WHOLE = {"crds_only": False, "dry_run": False}
KEEP = {"delete_jobs": False, "delete_crds": False}
WORKLOADS = incumbents.definition("workloads", KUEUE, "Workload", "v1beta2")
HEARTBEAT, POD = ("kube-public", "muster-heartbeat"), "muster-5f-abcde_1"
VOLCANO = incumbents.deployment("volcano", "volcanosh/vc-scheduler:v1")


def lease(namespace, name="muster", holder="laptop_1"):
    body = incumbents.lease(name, holder)
    body["metadata"]["namespace"] = namespace
    return body


async def our_crds(kubectl):
    ours = {"labelSelector": ",".join(map("=".join, MANAGED_BY.items()))}
    return [each["metadata"]["name"] for each in await kubectl.client.list(CRDS, Json, query=ours)]


@pytest.fixture
def target(plane):
    return Target(kubeconfig=plane.kubeconfig)


@pytest.fixture
def helm_install(plane, tmp_path):
    async def run(*options):
        where = (f"--kubeconfig={plane.kubeconfig}", "--set=image=ours:1")
        return await helm.run(tmp_path, "install", "muster", helm.CHART, *where, *options)

    return run


@pytest.fixture
async def having(kubectl, target):
    """Afterwards the cluster is empty again."""
    made = []

    async def create(*bodies):
        for body in bodies:
            await incumbents.create(kubectl.client, body)
            made.append(body)

    async def no_crds():
        return not await kubectl.client.list(CRDS, Json)

    yield create
    for body in reversed(made):
        await incumbents.delete(kubectl.client, body)
    await uninstall(target, "0s", delete_jobs=True, delete_crds=True)
    await until(no_crds)


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ([WORKLOADS], f"workloads.{KUEUE}"),
        ([VOLCANO], "Deployment default/volcano"),
        ([incumbents.lease("mpi-operator", "a")], "Lease default/mpi-operator"),
        ([lease("kube-system")], "on laptop holds the Lease kube-system/muster"),
        ([lease("default", holder=POD), lease(*HEARTBEAT, POD)], "holds the Lease default/muster"),
        ([lease(*HEARTBEAT)], "on laptop holds"),
    ],
    ids=["kueue", "volcano", "mpi", "muster", "another-election", "no-election"],
)
async def test_both_ways_of_installing_refuse(others, words, having, helm_install, target, kubectl):
    await having(*others)
    with pytest.raises(AssertionError, match=words):
        await helm_install()
    with pytest.raises((KubeError, CommandError), match=words):
        await install(target, "ours:1", None, "0s", **WHOLE)
    assert await install_apply.find(kubectl.client) is None
    assert await our_crds(kubectl) == []


@pytest.mark.usefixtures("having")
async def test_helm_makes_the_crds_and_never_deletes_them(helm_install, plane, kubectl, tmp_path):
    await helm_install()
    await helm.run(tmp_path, "uninstall", "muster", f"--kubeconfig={plane.kubeconfig}")
    assert len(await our_crds(kubectl)) == len(DEFINED_KINDS)


async def test_a_group_is_unmanaged_only_by_choice(having, helm_install, target, kubectl):
    hook = "validator.pytorchjob.training-operator.kubeflow.org"
    await having(
        incumbents.definition("pytorchjobs", "kubeflow.org", "PyTorchJob", "v1"),
        incumbents.webhooks("Validating", "training", hook, "kubeflow.org", "pytorchjobs", Port()),
    )
    with pytest.raises(AssertionError, match="ValidatingWebhookConfiguration training"):
        await helm_install()

    await having(lease("default"))  # a tenant's, which holds up nothing
    await install(target, None, None, "0s", crds_only=True, dry_run=False, leave=["kubeflow.org"])
    assert "CustomResourceDefinition" not in await helm_install("--dry-run=server")
    await install(target, "ours:1", None, "0s", **WHOLE)  # which need not be told again

    groups = {name.partition(".")[2] for name in await our_crds(kubectl)}
    assert {each for each in groups if each.endswith("kubeflow.org")} == {"trainer.kubeflow.org"}
    with pytest.raises(AssertionError, match="installed in namespace muster-system"):
        await helm_install("--take-ownership")


async def test_uninstall_stops_at_a_controller_that_runs_outside(having, target, kubectl):
    await install(target, "ours:1", None, "0s", **WHOLE)
    await having(held := lease("kube-system"))
    with pytest.raises(KubeError, match=r"on laptop holds .* stop it"):
        await uninstall(target, "0.3s", **KEEP)
    assert await kubectl.get("MutatingWebhookConfiguration", "muster-service")
    await incumbents.delete(kubectl.client, held)

    async def keep_guarding():
        while True:
            with contextlib.suppress(Conflict):
                await kubectl.patch(
                    "Workload", "kept", metadata={"finalizers": [incumbents.IN_USE]}
                )

    await kubectl.create(incumbents.with_finalizer(manifests.workload("kept")))
    controller = asyncio.create_task(keep_guarding())
    with pytest.raises(KubeError, match="Workload default/kept has muster's finalizer again"):
        await uninstall(target, "0s", **KEEP)
    controller.cancel()
    await asyncio.wait([controller])


async def test_uninstall_waits_for_a_jobset_that_runs_with_the_gate(having, target, kubectl):
    await having(jobset_controller.DEFINITION)
    await install(target, None, None, "0s", crds_only=True, dry_run=False)
    stored = await incumbents.create(kubectl.client, jobsets.jobset(queue="team", suspend=True))
    job = reader(QueuedJobSet)(json.dumps(stored).encode())
    start = job.start(Admission("team", ()), {keys.JOB_UID: job.metadata.uid}, 1, 0)
    await kubectl.patch("JobSet", "set", **start.body)

    with pytest.raises(CommandError, match=r"off JobSet default/set .* `muster hold`"):
        await uninstall(target, "0s", **KEEP)
    assert keys.GATE in str((await kubectl.get("JobSet", "set"))["spec"])

    await kubectl.patch("JobSet", "set", spec={"suspend": True})
    assert await uninstall(target, "0s", **KEEP) == 0
    assert keys.GATE not in str((await kubectl.get("JobSet", "set"))["spec"])


async def test_uninstall_takes_clearmls_keys_once_no_task_needs_them(
    having, target, kubectl, capsys
):
    await install(target, None, None, "0s", crds_only=True, dry_run=False)
    secret = manifest("v1", "Secret", clearml.SECRET, labels=MANAGED_BY)
    await having(secret, manifests.job("task", labels={keys.CLEARML_TASK: "1"}))

    await uninstall(target, "0s", **KEEP)

    said = capsys.readouterr().err
    assert "suspended until something starts them: Job default/task" in said
    assert f"Secret default/{clearml.SECRET}" in said
    assert await kubectl.get("Secret", clearml.SECRET)

    await uninstall(target, "0s", delete_jobs=True, delete_crds=False)

    assert await kubectl.get("Secret", clearml.SECRET) is None


@pytest.mark.usefixtures("having")
async def test_anothers_crd_of_a_kind_that_muster_can_run_is_left_in_place(
    helm_install, target, kubectl
):
    """The Trainer's is there first. JobSet's is applied over muster's, and so keeps its label."""
    trainers = kuberay.definition("trainer.kubeflow.org", "TrainJob", "v1alpha1")
    jobsets = kuberay.definition("jobset.x-k8s.io", "JobSet", "v1alpha2")
    keys_of = [Key("", each["metadata"]["name"]) for each in (trainers, jobsets)]
    await kubectl.client.create(CRDS, "", trainers)
    try:
        assert "name: trainjobs.trainer.kubeflow.org" not in await helm_install("--dry-run=server")
        await install(target, None, None, "0s", crds_only=True, dry_run=False)
        await kubectl.client.apply(CRDS, keys_of[1], jobsets, manager="theirs")
        await install(target, None, None, "0s", crds_only=True, dry_run=False)
        assert not [name for name in await our_crds(kubectl) if "trainer" in name]
        await uninstall(target, "0s", delete_jobs=True, delete_crds=True)
        for key, theirs in zip(keys_of, (trainers, jobsets), strict=True):
            left = await kubectl.client.get(CRDS, key, Json)
            assert left["spec"]["versions"] == theirs["spec"]["versions"]
            assert "deletionTimestamp" not in left["metadata"]
    finally:
        for key in keys_of:
            await delete_if_exists(kubectl.client, CRDS, key)
