"""The cluster autoscaler's status ConfigMap, which is all that GKE and AKS show of theirs.

It lists each node group's size and state, and nothing about its nodes. The status is YAML, or in
older versions a text for people.
"""

import re
from datetime import datetime

import msgspec
import yaml
from msgspec import field

from muster.api.errors import BadField, abridged
from muster.api.k8s.meta import Model, Object, seconds
from muster.core.model.node_pools import NodePool

NAME = "cluster-autoscaler"
# A copy in any other namespace could be a tenant's.
NAMESPACE, STATUS = "kube-system", "cluster-autoscaler-status"
LAST_UPDATED = "cluster-autoscaler.kubernetes.io/last-updated"
STALE_AFTER = 900.0  # seconds. It is written every ten, and may be left behind by its autoscaler.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_GROUP_IN_TEXT = re.compile(
    r"Name:\s+(?P<name>\S+)\s+Health:\s+(?P<health>\w+) .*cloudProviderTarget=(?P<target>\d+)"
    r" \(minSize=\d+, maxSize=(?P<most>\d+)\)(?s:.*?)ScaleUp:\s+(?P<scale_up>\w+)"
)


class _Health(Model):
    status: str = ""
    cloud_provider_target: int = 0
    max_size: int = 0


class _Backoff(Model):
    error_message: str = ""


class _ScaleUp(Model):
    status: str = ""
    backoff_info: _Backoff = field(default_factory=_Backoff)


class _Group(Model):
    name: str
    health: _Health = field(default_factory=_Health)
    scale_up: _ScaleUp = field(default_factory=_ScaleUp)

    def obstacle(self) -> str:
        if self.health.cloud_provider_target >= self.health.max_size:
            return "at its maximum size"
        if self.scale_up.status == "Backoff":
            cause = self.scale_up.backoff_info.error_message
            return "in backoff after a failed scale-up" + (f" ({abridged(cause)})" if cause else "")
        return "unhealthy" if self.health.status == "Unhealthy" else ""


class _Status(Model):
    node_groups: list[_Group] | None = None


class StatusMap(Object):
    API_VERSION = "v1"
    KIND = "ConfigMap"
    PLURAL = "configmaps"

    data: dict[str, str] = field(default_factory=dict)

    def read(self, now: float) -> list[NodePool]:
        if now > self._updated_at() + STALE_AFTER:
            return []
        return [
            NodePool(NAME, group.name, str(group.health.max_size), obstacle=group.obstacle())
            for group in _groups(self.data.get("status", ""))
        ]

    def _updated_at(self) -> float:
        """Go writes `2024-05-01 10:00:00.123456789 +0000 UTC`."""
        stamp = self.metadata.annotations.get(LAST_UPDATED, "")
        try:
            return seconds(datetime.fromisoformat("".join(stamp.replace(" ", "T", 1).split()[:2])))
        except ValueError:
            raise BadField(f"its annotation {LAST_UPDATED} is not a time") from None


def _groups(status: str) -> list[_Group]:
    if status.startswith("Cluster-autoscaler status at"):
        return [
            _Group(
                found["name"],
                _Health(found["health"], int(found["target"]), int(found["most"])),
                _ScaleUp(found["scale_up"]),
            )
            for found in _GROUP_IN_TEXT.finditer(status)
        ]
    try:
        return msgspec.convert(yaml.load(status, _LOADER) or {}, _Status).node_groups or []
    except (yaml.YAMLError, ValueError, msgspec.ValidationError) as error:
        raise BadField(f"its data.status is in no known format: {abridged(str(error))}") from None
