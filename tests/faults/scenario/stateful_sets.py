"""A user who creates a StatefulSet, scales it, resizes its pods, and in the end deletes it."""

import asyncio

from tests.faults.scenario import objects
from tests.support import manifests, serving
from tests.support.manifests import GPU


async def serve(scenario, chance):
    """It draws from a `chance` of its own, so that the rest of a seed's scenario stays the same."""

    def template():
        requests = {"cpu": 1, GPU: chance.choice((1, 1, 2))}
        container = manifests.container(requests, command=["endless", "0"])
        return serving.server("db", containers=[container])

    async def pause(most_ticks):
        await asyncio.sleep(chance.uniform(0, most_ticks * scenario.tick))

    kubectl = chance.choice(list(scenario.kubectls.values()))
    written = serving.stateful_set(
        "db",
        chance.randint(1, 3),
        chance.choice(scenario.queues),
        priority=chance.choice((None, *objects.PRIORITIES)),
        podManagementPolicy=chance.choice(("OrderedReady", "Parallel")),
        template=template(),
    )
    await pause(1)
    await kubectl.create(written)
    scenario.tally["stateful sets"] += 1
    for _ in range(chance.randint(0, 3)):
        await pause(1.5)
        spec = {"replicas": chance.randint(0, 3), "template": template()}
        await kubectl.patch("StatefulSet", "db", spec=spec)
    await pause(3)
    await kubectl.delete("StatefulSet", "db")
