"""The downward API: what a pod can be told about itself."""

import json
import math
import re
from collections.abc import Mapping

from muster.kube.resource import Json
from muster.local.node.pod import Pod, PodRejected, quantity
from muster.local.ports import LOOPBACK


def field(pod: Pod, path: str) -> str:
    maps = {
        "metadata.labels": pod.metadata.labels,
        "metadata.annotations": pod.metadata.annotations,
    }
    if entry := re.fullmatch(r"(.+)\['(.+)'\]", path):
        return maps[entry[1]].get(entry[2], "")
    if path in maps:
        pairs = sorted(maps[path].items())
        return "\n".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in pairs)
    if path in ("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"):
        return LOOPBACK
    return {
        "metadata.name": pod.metadata.name,
        "metadata.namespace": pod.metadata.namespace,
        "metadata.uid": pod.metadata.uid,
        "spec.nodeName": pod.spec.node_name,
        "spec.serviceAccountName": pod.spec.service_account_name,
    }[path]


def resource(pod: Pod, selector: Json, capacity: Mapping[str, str], own_name: str = "") -> str:
    """A request or a limit in units of the divisor, rounded up. No limit means the whole node."""
    name = selector.get("containerName") or own_name
    container = next((c for c in pod.all_containers if c.name == name), None)
    if container is None:
        raise PodRejected(
            "UnknownContainer", f"a resourceFieldRef names {name!r}, which the pod lacks"
        )
    bound, _, what = selector["resource"].partition(".")
    unset = capacity.get(what, "0") if bound == "limits" else "0"
    amount = quantity(container.resources.get(bound, {}).get(what, unset))
    return str(math.ceil(round(amount / (quantity(selector.get("divisor", "0")) or 1), 6)))
