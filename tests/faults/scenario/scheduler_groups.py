"""An operator that makes a Volcano PodGroup, and adds pods to it as it runs."""

import asyncio
import contextlib

from muster.integrations.scheduler_groups.volcano import VolcanoGroup
from muster.kube.errors import KubeError
from tests.faults.invariants.snapshot import ADMISSION_GATE, MANAGED
from tests.support import manifests
from tests.support.manifests import GPU, QUEUE
from tests.support.scheduler_groups import pod_group, volcano_pod


async def operate(scenario, chance, name):
    kubectl, queue = chance.choice(list(scenario.kubectls.values())), chance.choice(scenario.queues)
    least, headroom = chance.choice((1, 1, 2, 3)), chance.choice((0, 0, 1, 2))
    floor = {"cpu": least + headroom, GPU: least + headroom} if headroom else {}

    async def add_group():
        await scenario.retry(kubectl.create, pod_group(name, minMember=least, minResources=floor))

    async def add_pod(index):
        """As the pod webhook leaves it. A ResourceQuota may refuse it."""
        program = chance.choice(("succeeds", "succeeds", "succeeds", "fails"))
        command = [program, f"{chance.uniform(0.5, 2) * scenario.tick:.1f}"]
        pod = volcano_pod(
            f"{name}-{index}",
            name,
            task="first" if index < least else "later",
            annotations=VolcanoGroup.mark(name),
            containers=[manifests.container({"cpu": 1, GPU: 1}, command=command)],
            schedulingGates=[{"name": ADMISSION_GATE}],
        )
        del pod["spec"]["schedulerName"]
        pod["metadata"]["labels"] |= {MANAGED: "true", QUEUE: queue}
        with contextlib.suppress(KubeError):
            await kubectl.create(pod)

    steps = [(add_pod, index) for index in range(least + chance.randint(0, 3))]
    steps.insert(chance.choice((0, 0, least)), (add_group,))
    for step, *arguments in steps:
        await asyncio.sleep(chance.uniform(0, 0.5 * scenario.tick))
        await step(*arguments)
    scenario.tally["others' PodGroups"] += 1
