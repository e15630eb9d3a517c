"""An object that is nested as deeply as the API server allows holds up no other."""

import json

import msgspec
import pytest

from muster.integrations.batch import job as batch
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import resource_of
from muster.web.cluster_cache import ClusterCache
from muster.web.view_cache import ViewCache
from tests.kube.harness import running
from tests.support.kubectl import dig, message
from tests.support.manifests import QUEUE, job, local_queue, queue, workload
from tests.support.training import pytorch_job, reaches
from tests.support.volcano import task, vcjob
from tests.support.waiting import until


def nested(depth, key="a"):
    return msgspec.Raw(f'{{"{key}":' * depth + "{}" + "}" * depth)


def managed_fields(fields=None):
    """Any user may write these, on an object of any kind."""
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    return [entry | {"fieldsV1": fields or nested(2000, "f:a")}]


async def test_each_is_marked_alone_in_a_watch_and_in_a_list(muster, kubectl, kubelets, capfd):
    await kubectl.create(*queue(cpu=8))
    await kubectl.create(
        pytorch_job("deep", extra=nested(1100), labels={QUEUE: "team"}),
        vcjob("deeper", task(pod={"extra": nested(3000)})),
        workload("bare", extra=nested(1100)),
        local_queue("odd", "team", extra=nested(1100)),
        job("undone", annotations={"muster/undo": '{"podSpec":{"a":' + "[" * 2000}),
        job("first"),
    )
    await kubelets.running("first")
    await kubelets.running("undone")
    failed = message({"status": await reaches(kubectl, "Failed", "deep")}, "Failed")
    assert "spec.extra.a.a" in failed
    assert "nested more than 100 deep; correct that field" in failed
    bare = await kubectl.until("Workload", "bare", lambda w: dig(w, "status.muster.reason"))
    assert "spec.extra.a.a" in bare["status"]["muster"]["reason"]

    await muster.kill()
    await kubectl.create(job("second"))
    await muster.start()
    await kubelets.running("second")

    listed = json.loads(await muster.command("jobs", "-A", "-o", "json"))["items"]
    reasons = {each["name"]: each["reason"] for each in listed}
    assert reasons.keys() >= {"first", "second", "undone"}
    assert "spec.tasks[0].template.spec.extra.a" in reasons["deeper"]
    here = ("-n", kubectl.namespace)
    assert "spec.extra.a" in await muster.command("why", "deep", *here)
    assert "spec.extra.a" in await muster.command("check", *here)
    assert "odd" in await muster.command("queues", *here)
    assert "spec.extra.a" in await muster.command("wait", "deep", *here) + capfd.readouterr().err
    await muster.command("cancel", "deeper", *here)
    await kubectl.until_gone("vcjob", "deeper")


async def test_the_dashboard_shows_it_with_its_reason(muster, kubectl, plane):
    await kubectl.create(*queue(), vcjob("listed", task(), extra=nested(1100)))
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        board = ViewCache(mirror := ClusterCache(client))

        def marked():
            jobs = (entry.row.job for entry in board.summaries().values())
            return {each.name for each in jobs if "spec.extra.a" in (each.reason or "")}

        async with running(mirror.run()):
            await until(lambda: marked() == {"listed"}, "the job that was listed")
            await kubectl.create(vcjob("watched", task(), extra=nested(1100)))
            await until(lambda: marked() == {"listed", "watched"}, "the job that was watched")


@pytest.mark.parametrize("edited", ["job", "workload", "pod"])
async def test_a_running_job_stays_charged_while_its_pods_live(muster, kubectl, kubelets, edited):
    kubelets.slow_to_stop.add("holder")
    await kubectl.create(*queue(cpu=1), vcjob("holder", task()))
    (pod,) = await kubelets.running("holder")
    workload_name = (await kubectl.workload("holder", kind="vcjob"))["metadata"]["name"]
    if edited == "pod":
        await kubectl.patch(
            "Pod", pod["metadata"]["name"], metadata={"managedFields": managed_fields()}
        )
    elif edited == "workload":
        await kubectl.patch("Workload", workload_name, spec={"extra": nested(1100)})
    else:
        await kubectl.patch("vcjob", "holder", extra=nested(1100))
    await muster.kill()
    await muster.start()

    await kubectl.create(job("next"))
    await kubectl.waits("next", "Quota")
    await kubectl.delete("vcjob", "holder")
    kubelets.let_go("holder")
    await kubelets.running("next")
    assert kubelets.most_at_once() == 1


async def test_bytes_that_are_not_text_in_managed_fields_stop_no_command(muster, kubectl):
    body = job("odd", "missing")
    body["metadata"]["managedFields"] = managed_fields(msgspec.Raw(b'{"f:\xff":{}}'))
    await kubectl.client.create(resource_of(batch.Job), kubectl.namespace, body)
    assert "'missing' does not exist" in await muster.command("check", "-n", kubectl.namespace)


async def test_the_webhook_queues_a_job_whatever_its_managed_fields(muster, kubectl, kubelets):
    await kubectl.create(*queue("default"))
    body = job("sly", None, suspend=False)
    body["metadata"]["managedFields"] = managed_fields()
    made = await kubectl.create(body)
    assert (made["spec"]["suspend"], made["metadata"]["labels"][QUEUE]) == (True, "default")
    await kubelets.running("sly")
