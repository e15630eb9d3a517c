"""What the shipped roles let a batch user and a batch admin do, and what they do not."""

import contextlib

import aiohttp
import pytest

from muster.controller import rollout
from muster.formats.deploy import roles
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from tests.cli.shell import Shell, environment
from tests.support import accounts
from tests.support.kubectl import Kubectl, dig
from tests.support.manifests import KUEUE, QUEUE, job, manifest, queue, template, workload
from tests.support.volcano import command
from tests.support.waiting import until


@pytest.fixture
async def become(plane, kubectl, tmp_path):
    """`await become(role)` is a `Kubectl` with that role, and its kubeconfig."""
    namespace = kubectl.namespace

    async def log_in(role, binding="RoleBinding"):
        await kubectl.create(manifest("v1", "ServiceAccount", role))
        body = {
            "apiVersion": f"{roles.GROUP}/v1",
            "kind": binding,
            "metadata": {
                "name": f"{namespace}-{role}",
                "namespace": namespace * (binding == "RoleBinding"),
            },
            "roleRef": {"apiGroup": roles.GROUP, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": role, "namespace": namespace}],
        }
        await rollout.apply(kubectl.client, [body])
        path = tmp_path / role
        await accounts.log_in(kubectl.client, plane.kubeconfig, namespace, role, path)
        client = await clients.enter_async_context(Client(kubeconfig.load([path])))
        theirs = Kubectl(client, namespace, plane)

        async def allowed():
            with contextlib.suppress(Forbidden):
                return await theirs.list("Job") is not None

        await until(allowed)
        return theirs, path

    async with contextlib.AsyncExitStack() as clients:
        yield log_in


async def test_a_user_cannot_take_quota_even_with_muster_down(muster, kubectl, puppets, become):
    user, _ = await become(roles.USER)
    admin, _ = await become(roles.ADMIN, "ClusterRoleBinding")
    await admin.create(*queue(cpu=2))
    await user.create(job("running", pods=2, completions=4))
    await puppets.running("running", 2)
    await user.create(job("waiting"))
    await kubectl.waits("waiting")
    entry = (await kubectl.workload("waiting"))["metadata"]["name"]
    rule = {"apiGroups": [KUEUE, "batch"], "resources": ["workloads", "jobs"], "verbs": ["*"]}
    role = manifest(f"{roles.GROUP}/v1", "ClusterRole", "workload-maker", rules=[rule])
    await rollout.apply(kubectl.client, [role])
    maker, _ = await become("workload-maker")
    await maker.create(workload("ownerless"))
    await kubectl.until("Workload", "ownerless", lambda found: dig(found, "status.muster.wait"))
    await muster.kill()

    admission = {"admission": {"clusterQueue": "team"}}
    refused = [
        ("started by muster", "Job", "waiting", {"spec": {"suspend": False}}),
        ("cannot leave", "Job", "waiting", {"metadata": {"labels": {QUEUE: None}}}),
        ("change its queue", "Job", "running", {"metadata": {"labels": {QUEUE: "other"}}}),
        ("cannot grow", "Job", "running", {"spec": {"parallelism": 3}}),
        ("muster/undo", "Job", "running", {"metadata": {"annotations": {"muster/undo": "{}"}}}),
        ("spec.active", "Workload", entry, {"spec": {"priority": 1000}}),
        ("spec.active", "Workload", entry, {"spec": {"podSets": None}}),
        ("spec.active", "Workload", entry, {"metadata": {"finalizers": None}}),
        ("spec.active", "Workload", "ownerless", {"spec": {"queueName": "other"}}),
        ("cannot patch", "Workload", entry, {"part": "status", "status": admission}),
        ("cannot patch", "Job", "running", {"part": "status", "status": {"active": 0}}),
        ("cannot patch", "LocalQueue", "team", {"spec": {"clusterQueue": "other"}}),
    ]
    for words, kind, name, patch in refused:
        with pytest.raises(Forbidden, match=words):
            await user.patch(kind, name, **patch)
    pod = manifest("v1", "Pod", "bare", **template())
    for each in (workload("mine"), pod, command("OpenQueue", "default")):
        with pytest.raises(Forbidden):
            await user.create(each)

    forged = workload("forged")
    forged["metadata"]["labels"] = {f"{KUEUE}/job-uid": "1234"}
    with pytest.raises(Forbidden, match="edit the job instead"):
        await maker.create(forged)

    await maker.patch("Workload", "ownerless", spec={"priority": 5})
    await user.create(command("ResumeJob", "any"), job("unqueued", queue=None))
    await user.patch("Job", "unqueued", spec={"suspend": False, "parallelism": 0})
    await user.patch("Job", "waiting", metadata={"labels": {QUEUE: "b"}}, spec={"parallelism": 2})
    await user.patch("Job", "running", metadata={"labels": {"a": "b"}}, spec={"parallelism": 1})
    await admin.patch("Workload", entry, spec={"priority": 1000})
    await admin.patch("Job", "running", spec={"parallelism": 2})
    await admin.create(command("OpenQueue", "default"))


async def test_a_user_cannot_declare_a_running_job_ended(muster, kubectl, puppets, become):
    user, _ = await become(roles.USER)
    await kubectl.create(*queue(cpu=1))
    await user.create(job("running"))
    await puppets.running("running")
    entry = (await kubectl.workload("running"))["metadata"]["name"]

    await user.patch("Job", "running", metadata={"annotations": {"muster/verdict": "Succeeded"}})
    await kubectl.patch("Workload", entry, spec={"active": False})

    await puppets.gone("running")


async def shows(address, text):
    async with aiohttp.request("GET", address) as reply:
        return text in await reply.text()


async def test_a_user_can_use_every_command(muster, kubectl, puppets, become, tmp_path):
    _, config = await become(roles.USER)
    await kubectl.create(*queue(cpu=1))
    shell = Shell(environment(tmp_path), tmp_path, ("--kubeconfig", str(config)))
    dashboard = await shell.start("ui", "--no-open")
    try:
        await shell.ok("run", "--detach", "--name=mine", "--queue=team", "--image=any", "true")
        await puppets.running("mine")
        await shell.ok("hold", "mine")
        await puppets.gone("mine")
        asked = [await shell.start(*words) for words in (["why", "mine"], ["jobs"], ["queues"])]
        why, jobs, queues = [(await each.ended()).out for each in asked]
        assert ("hold" in why, "mine" in jobs, "team" in queues) == (True, True, True), asked
        await shell.ok("resume", "mine")
        await puppets.running("mine")
        await dashboard.shows("http://")
        await until(lambda: shows(f"{dashboard.out.strip().rstrip('/')}/api/jobs", "mine"))
        log = ("get", "pods", "--subresource=log", f"--kubeconfig={config}")
        assert await kubectl.run("auth", "can-i", *log) == "yes\n"  # a puppet has no log to read
        await shell.ok("cancel", "mine")
        assert await kubectl.get("PyTorchJob", "mine") is None
    finally:
        await shell.close()
