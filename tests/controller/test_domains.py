"""A job that requires a rack, as its nodes are lost and as another job waits for that rack."""

import pytest

from tests.controller.test_recovery import ONE_GPU, nodes_of, power_off
from tests.support import manifests
from tests.support.kubectl import dig
from tests.support.manifests import GPU
from tests.support.training import costs
from tests.support.volcano import replaced, task, vcjob

WITHIN = {"muster/within": "rack"}


def nodes(*names):
    return (manifests.node(name, {GPU: 1}, {"rack": name[0]}) for name in names)


def job(kind, name):
    if kind == "vcjob":
        return vcjob(name, task(replicas=2, template=ONE_GPU), annotations=WITHIN)
    ranks = {"completionMode": "Indexed", "completions": 2, "backoffLimit": 0}
    return manifests.job(name, pods=2, template=ONE_GPU, annotations=WITHIN, **ranks)


@pytest.mark.parametrize("kind", ["vcjob", "Job"])
async def test_a_job_keeps_to_one_rack_as_it_loses_nodes(kind, controller, kubectl, kubelets):
    async def lose(node):
        lost = [pod for pod in kubelets.live("train") if pod["spec"]["nodeName"] == node]
        await power_off(kubectl, node)
        return nodes_of(await replaced(kubelets, "train", lost, 2))

    queue = manifests.queue(resourceGroups=[manifests.group(any={GPU: 9})])
    await kubectl.create(*queue, manifests.topology("racks", "rack"), *nodes("a1", "a2", "b1"))
    await controller.start(recovery={"lostNodeTimeout": "1s"}, planning={"reserveAfter": "0s"})
    await kubectl.create(job(kind, "train"))
    assert nodes_of(await kubelets.running("train", 2)) == {"a1", "a2"}

    await kubectl.create(*nodes("a3"))
    assert await lose("a2") == {"a1", "a3"}
    await kubectl.create(*nodes("b2"))
    assert await lose("a3") == {"b1", "b2"}
    status = (await kubectl.get(kind, "train"))["status"]
    assert not (costs(status)[0] if kind == "vcjob" else status.get("failed"))

    await kubectl.create(job(kind, "next"))
    await kubectl.workload(
        "next", lambda each: dig(each, "status.muster.reservedDomains") == "rack b", kind=kind
    )
