"""Warning of a node autoscaler that muster would not find by itself.

An autoscaler adds nodes for pending pods. Muster leaves pods pending only where it has found the
autoscaler's pools, so this one would never see a reason to add a node.
"""

from collections.abc import Container, Iterator, Sequence

from muster import keys
from muster.api.autoscalers import cluster_autoscaler, karpenter
from muster.api.k8s.crd import Definition
from muster.api.k8s.meta import Object, title
from muster.api.k8s.node import Node
from muster.cli.check.findings import Finding
from muster.controller.state.node_pools import NodePools
from muster.kube.client import Client
from muster.migration.plan.incumbents import Deployment

_SOURCES = {
    cluster_autoscaler.NAME: (
        f"a current ConfigMap {cluster_autoscaler.NAMESPACE}/{cluster_autoscaler.STATUS}"
    ),
    karpenter.NAME: f"a NodePool of {karpenter.NodePool.API_VERSION}",
}


async def check(client: Client, objects: Sequence[Object]) -> list[Finding]:
    found = NodePools(client)
    await found.read()
    return findings(objects, {pool.autoscaler for pool in found.pools})


def findings(objects: Sequence[Object], found: Container[str] = ()) -> list[Finding]:
    """`found` has the names of the autoscalers whose pools could be read."""
    values = (each.metadata.annotations.get(keys.AUTOSCALED, "") for each in objects)
    if "true" in map(str.lower, values):
        return []
    unseen = {name: sign for name, sign in _signs(objects) if name not in found}
    return [
        Finding(
            "warning",
            f"there are signs of an autoscaler ({sign}), but muster cannot read {_SOURCES[name]},"
            f" so no job would make it add nodes. Provide that, or annotate the flavors that grow"
            f' with {keys.AUTOSCALED}: "true", unless the controller has --placement quota-only',
        )
        for name, sign in unseen.items()
    ]


def _signs(objects: Sequence[Object]) -> Iterator[tuple[str, str]]:
    for each in objects:
        match each:
            case Deployment() if each.spec.replicas and each.runs("cluster-autoscaler"):
                yield cluster_autoscaler.NAME, title(each)
            case Definition() if each.metadata.name == "nodepools.karpenter.sh":
                yield karpenter.NAME, title(each)
            case Node() if karpenter.POOL_LABEL in each.metadata.labels:
                yield karpenter.NAME, f"the label {karpenter.POOL_LABEL} on {title(each)}"
