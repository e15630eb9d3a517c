"""A namespace whose webhook does not answer holds up no other."""

import asyncio
from collections import Counter

import pytest
from aiohttp import web

from muster.kube.resource import Key, Resource
from tests.support.admission import serving
from tests.support.kubectl import Kubectl, dig
from tests.support.manifests import job, local_queue, manifest, queue
from tests.support.volcano import command, reaches, task, vcjob
from tests.support.waiting import until

WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations")


class Webhook:
    """Holds each of the controller's writes that `holds` picks, until the test ends."""

    def __init__(self):
        self.holds = lambda resource: False
        self.held = Counter()  # by resource
        self.seen = False
        self.gave_up = False  # the API server or the controller did, so a worker came free
        self.over = asyncio.Event()

    async def review(self, http):
        review = await http.json()
        request, self.seen = review.pop("request"), True
        resource = "dry runs" if request["dryRun"] else request["resource"]["resource"]
        if "muster-system" in request["userInfo"]["username"] and self.holds(resource):
            self.held[resource] += 1
            try:
                await self.over.wait()
            finally:
                self.gave_up |= not self.over.is_set()
        return web.json_response(review | {"response": {"uid": request["uid"], "allowed": True}})


@pytest.fixture
async def slow(muster, kubectl, plane):
    """A second namespace, with a ClusterQueue of its own."""
    slow = Kubectl(kubectl.client, f"{kubectl.namespace}-slow", plane)
    await slow.create(manifest("v1", "Namespace", slow.namespace), *queue("slow", cpu=40))
    await slow.until("ServiceAccount", "default")
    yield slow
    for kind in ("Command", "Job", "vcjob", "Pod", "LocalQueue"):
        await slow.delete_all(kind)

    async def emptied():  # no kubelet ends this namespace's pods
        for kind in ("Pod", "Workload"):
            await slow.delete_all(kind)
        return not await slow.list("Workload")

    await until(emptied)


@pytest.fixture
async def webhook(slow, tmp_path):
    webhook, client = Webhook(), slow.client
    everything = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"]}
    async with serving(webhook.review, tmp_path) as config:
        hook = {
            "name": "slow.example.com",
            "clientConfig": config,
            "rules": [everything | {"resources": ["*/*"], "scope": "Namespaced"}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": slow.namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 30,
        }
        await client.create(WEBHOOKS, "", {"metadata": {"name": "slow"}, "webhooks": [hook]})

        async def in_force():
            await slow.create(manifest("v1", "ConfigMap", "probe"), query={"dryRun": "All"})
            return webhook.seen

        try:
            await until(in_force)
            yield webhook
        finally:
            webhook.over.set()
            await client.delete(WEBHOOKS, Key("", "slow"))


async def is_served_in_every_way(kubectl, kubelets):
    await kubectl.create(*queue(cpu=2)[1:], job("first"), vcjob("gang"))
    await kubelets.running("first")
    await kubelets.running("gang")
    await kubectl.create(job("second"))
    await kubectl.waits("second", "Quota")
    await kubectl.event("Started", "first")
    await kubectl.event("Pending", "second")
    await kubectl.until("LocalQueue", "team", lambda q: dig(q, "status.pendingWorkloads") == 1)
    await until(lambda: kubectl.list("PodGroup"), "the PodGroup")
    await kubectl.create(command("AbortJob", "gang"))
    await reaches(kubectl, "gang", "Aborted")
    await kubectl.until_none("Command")
    await kubelets.running("second")


async def test_every_kind_of_write_hangs_in_one_namespace(kubectl, kubelets, slow, webhook):
    webhook.holds = lambda resource: resource not in ("workloads", "jobs")
    await slow.create(
        vcjob("astray", local_queue="none"),
        *(local_queue(name, "slow") for name in "ab"),
        *(command("AbortJob", f"none-{number}") for number in range(4)),
        *(command("CloseQueue", f"none-{number}") for number in range(4)),
    )
    full = Counter(events=1, podgroups=1, localqueues=2, commands=4)
    await until(lambda: webhook.held >= full, lambda: webhook.held)
    webhook.holds = lambda resource: True
    await slow.create(*(job(f"job-{number}", "slow") for number in range(40)))
    await until(lambda: webhook.held["workloads"] + webhook.held["jobs"] >= 32)

    await is_served_in_every_way(kubectl, kubelets)
    assert not webhook.gave_up
    assert webhook.held["commands"] == 4


async def test_the_pods_of_many_gangs_have_one_namespaces_share(kubectl, kubelets, slow, webhook):
    """Each of these writes has a seat in the API server, of the few hundred that muster gets."""
    webhook.holds = lambda resource: resource == "pods"
    gang = task(replicas=32, cpu="1m")
    await slow.create(*(vcjob(f"gang-{number}", gang, local_queue="slow") for number in range(3)))
    await until(lambda: webhook.held["pods"] >= 64, lambda: webhook.held)

    await kubectl.create(*queue()[1:], vcjob("gang"))
    await kubelets.running("gang")
    assert (webhook.held["pods"], webhook.gave_up) == (64, False)
