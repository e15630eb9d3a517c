"""Nodes in racks, jobs that ask for one, and an admin who moves nodes from rack to rack."""

from tests.faults.invariants.racks import RACK, RACKS, REQUIRED
from tests.faults.scenario import objects
from tests.support import manifests
from tests.support.manifests import GPU, KUEUE, QUEUE

_REQUESTS = (REQUIRED, REQUIRED, REQUIRED, f"{KUEUE}/podset-preferred-topology", None)


class Racks:
    """It draws from a `chance` of its own, so that the rest of a seed's scenario stays the same."""

    def __init__(self, scenario, chance):
        self._scenario, self._chance = scenario, chance
        made = scenario.cluster_objects
        small = {GPU: objects.GPUS_PER_NODE // 2}
        made += (manifests.node(f"{p}-small", small, {"pool": p}) for p in objects.POOLS)
        made.append(manifests.topology("racks", RACK, "kubernetes.io/hostname"))
        for each in made:
            if each["kind"] == "Node":
                each["metadata"]["labels"][RACK] = chance.choice(RACKS)
            elif each["kind"] == "ResourceFlavor":
                each["spec"]["topologyName"] = "racks"
        scenario.on_submit.append(self._ask)

    async def relabel(self):
        """If a pod is created soon, it is the node that the pod is on its way to."""
        scenario, chance = self._scenario, self._chance
        nodes = [e["metadata"]["name"] for e in scenario.cluster_objects if e["kind"] == "Node"]
        for _ in range(chance.choice((0, 0, 1, 3))):
            name = await scenario.kubelets.next_pin(scenario.tick) or chance.choice(nodes)
            metadata = {"labels": {RACK: chance.choice(RACKS)}}
            await scenario.retry(scenario.admin.patch, "Node", name, metadata=metadata)
            scenario.tally["node is relabelled"] += 1

    def _ask(self, manifest):
        if QUEUE in manifest["metadata"]["labels"] and (key := self._chance.choice(_REQUESTS)):
            for template in _templates(manifest["spec"]):
                template.setdefault("metadata", {}).setdefault("annotations", {})[key] = RACK
            self._scenario.tally["jobs that ask for a rack"] += 1


def _templates(part):
    if isinstance(part, dict) and "containers" in part.get("spec", ()):
        yield part
    elif isinstance(part, dict | list):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _templates(each)
