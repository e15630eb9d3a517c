"""Warning of a node autoscaler that muster has not been told about.

An autoscaler adds nodes for Pending pods. By default muster creates no pod until there is a node
for it, so the autoscaler would never see a reason to add one.
"""

import contextlib
from collections.abc import Iterator, Sequence

import msgspec

from muster import keys
from muster.api.k8s.crd import Definition
from muster.api.k8s.meta import Object, title
from muster.api.k8s.node import Node
from muster.cli.check.findings import Finding
from muster.kube.client import Client
from muster.kube.errors import Forbidden, NotFound
from muster.kube.resource import CONFIG_MAPS, Key
from muster.migration.plan.incumbents import Deployment

# Where a cloud provider runs the cluster autoscaler itself, only this ConfigMap shows it.
_STATUS = Key("kube-system", "cluster-autoscaler-status")
_KARPENTER = "karpenter.sh/nodepool"


async def check(client: Client, objects: Sequence[Object]) -> list[Finding]:
    with contextlib.suppress(Forbidden, NotFound):
        await client.get(CONFIG_MAPS, _STATUS, msgspec.Raw)
        return findings(objects, f"ConfigMap {_STATUS}")
    return findings(objects)


def findings(objects: Sequence[Object], *other_signs: str) -> list[Finding]:
    signs = [*_signs(objects), *other_signs]
    values = (each.metadata.annotations.get(keys.AUTOSCALED, "") for each in objects)
    if not signs or "true" in map(str.lower, values):
        return []
    text = (
        f"there are signs of an autoscaler ({signs[0]}), and muster admits a job only once it has"
        f' nodes. Annotate the flavors that grow with {keys.AUTOSCALED}: "true",'
        " unless the controller has --placement quota-only"
    )
    return [Finding("warning", text)]


def _signs(objects: Sequence[Object]) -> Iterator[str]:
    for each in objects:
        match each:
            case Deployment() if each.spec.replicas and each.runs("cluster-autoscaler"):
                yield title(each)
            case Definition() if each.metadata.name == "nodepools.karpenter.sh":
                yield title(each)
            case Node() if _KARPENTER in each.metadata.labels:
                yield f"the label {_KARPENTER} on {title(each)}"
