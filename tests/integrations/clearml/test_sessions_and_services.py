"""Sessions of `clearml-session`, and the services queue."""

import json
import math
from pathlib import Path

import msgspec
import pytest

from muster.api.errors import BadField
from muster.core.model.queues import LocalQueue, Queue, QueueConfig, Quota
from muster.core.model.resources import ONE, FlavorResource
from muster.integrations.clearml import services
from muster.integrations.clearml.controllers import config
from muster.integrations.clearml.job import Route
from muster.integrations.clearml.settings import ClearmlSettings, QueueSettings
from muster.integrations.clearml.task import Task
from muster.integrations.clearml.template import PodTemplate
from tests.integrations.clearml.test_bridge import QUICK, lab  # noqa: F401
from tests.support.manifests import GPU, queue, template


def route(name, local_queue="team", **requests):
    pod = PodTemplate(spec=template(requests=requests)["spec"])
    return Route(name, "ns", local_queue, pod, is_services=name == "services")


def quota(**amounts):
    """`team` and `alias` lead to one ClusterQueue, and `apart` to another."""
    quotas = {FlavorResource("any", name): Quota(n * ONE) for name, n in amounts.items()}
    leads_to = {"team": "a", "alias": "a", "apart": "b"}
    return QueueConfig(
        queues={name: Queue(name, quotas=quotas) for name in "ab"},
        local_queues={("ns", name): LocalQueue(to) for name, to in leads_to.items()},
    )


@pytest.mark.parametrize(
    ("service", "step", "amounts", "most"),
    [
        (route("services", cpu=1), route("gpu", cpu=2), {"cpu": 10}, 5),
        (route("services", cpu=1), route("gpu", "alias", cpu=8), {"cpu": 10}, 2),
        (route("services", cpu=1), route("gpu", cpu=10), {"cpu": 10}, 0),
        (route("services", "apart", cpu=1), route("gpu", cpu=10), {"cpu": 10}, math.inf),
        (route("services"), route("gpu", cpu=10), {"cpu": 10}, math.inf),
        (route("services"), route("gpu", cpu=10), {"cpu": 10, "pods": 6}, 3),
        (route("services", "absent", cpu=1), route("gpu", cpu=1), {"cpu": 10}, math.inf),
    ],
)
def test_services_leave_quota_for_the_tasks_that_they_enqueue(service, step, amounts, most):
    assert services.most_at_once(service, [service, step], quota(**amounts)) == most


def test_a_pipeline_within_a_pipeline_does_not_wait_for_its_parent_to_end():
    assert "1 services run at once" in services.why_it_waits(Task("b"), {"a"}, 1)
    assert "ClusterQueue of its own" in services.why_it_waits(Task("b"), set(), 0)
    assert not services.why_it_waits(Task("b", parent="a"), {"a"}, 1)


@pytest.mark.parametrize(
    ("settings", "has_gpus"),
    [
        (QueueSettings("services"), False),
        (QueueSettings("pipelines", services=True), False),
        (QueueSettings("services", template="own.yaml"), True),
        (QueueSettings("services", services=False), True),
    ],
)
def test_a_service_takes_no_resources_from_the_other_queues_template(settings, has_gpus):
    pod = PodTemplate(spec=template(requests={GPU: 1})["spec"])

    assert (GPU in json.dumps(settings.route(pod).template.spec)) == has_gpus


@pytest.mark.parametrize(
    ("sessions", "field"),
    [
        ({"gatewayAddress": "https://gate"}, "gatewayAddress"),
        ({"gatewayAddress": "gate:22"}, "gatewayAddress"),
        ({"basePort": 65530}, "basePort"),
    ],
)
def test_bad_settings_for_sessions_are_refused(sessions, field):
    settings = msgspec.convert({"sessions": sessions}, ClearmlSettings)

    with pytest.raises(BadField, match=field):
        config.load(settings, Path(), ["gpu"], None, 100)


async def submit(clearml, queue_id, **fields):
    task = (await clearml.call("tasks.create", name="a task", type="application", **fields))["id"]
    await clearml.call("tasks.enqueue", task=task, queue=queue_id)
    return task


async def test_sessions_share_ports_and_pipelines_leave_room_for_their_steps(
    lab,  # noqa: F811
    clearml,
    kubectl,
    kubelets,
):
    async def complete(task):
        pod = await lab.pod(task)
        assert await clearml.begin(task)
        await clearml.call("tasks.completed", task=task)
        await kubelets.exit(pod)

    # Node ports from 30000 to 30085 are never given out at random.
    base, pipelines = 30040, f"{lab.name} services"
    (lab.folder / "pod.json").write_text(json.dumps(template(cpu=1)))
    place = {"namespace": kubectl.namespace, "localQueue": "team"}
    place["template"] = str(lab.folder / "pod.json")
    await kubectl.create(*queue(cpu=2))
    lab.queue, services_id = await clearml.queue(lab.name), await clearml.queue(pipelines)
    queues = [{"name": lab.name} | place, {"name": pipelines, "services": True} | place]
    sessions = {"gatewayAddress": "gate.example", "basePort": base, "maxSessions": 1}
    await lab.controller.start(clearml=QUICK | {"queues": queues, "sessions": sessions})

    first, second = [await submit(clearml, services_id) for _ in range(2)]
    await lab.pod(first)
    await clearml.until(second, "queued", "1 services run at once")
    await complete(await submit(clearml, lab.queue, parent=first))
    await complete(first)
    await complete(second)

    session = {"system_tags": ["interactive"], "runtime": {"_ssh_password": "kept"}}
    first, second = [await submit(clearml, lab.queue, **session) for _ in range(2)]
    await clearml.until(second, "queued", "all 1 ports")
    for task in (first, second):
        labels = (await lab.pod(task))["metadata"]["labels"]
        name = labels["batch.kubernetes.io/job-name"]
        service, told = (await kubectl.until("Service", name))["spec"], await clearml.task(task)
        assert service["selector"].items() <= labels.items()
        assert labels["ai.allegro.agent.serial"] == "pod-1"
        assert [(p["nodePort"], p["targetPort"]) for p in service["ports"]] == [(base + 1, 10022)]
        assert told["hyperparams"]["properties"]["k8s-pod-port"]["value"] == str(base + 1)
        assert told["runtime"] == {
            "_ssh_password": "kept",
            "external_address": "gate.example",
            "external_tcp_port": str(base + 1),
            "_external_host_tcp_port_mapping": f"{base + 1}:10022",
        }
        await complete(task)
        await kubectl.until_gone("Service", name)
