"""The names of an installation's parts, and what all of its objects have in common."""

from collections.abc import Iterable

from muster.api.k8s.crd import MANAGED_BY
from muster.api.k8s.meta import Json, Object

NAMESPACE = "muster-system"
NAME = "muster"  # of the Deployment, and of its account, Service, ConfigMap and disruption budget
CONTROLLER = "muster-controller"  # the role, and its binding
REGISTRAR = "muster-webhook-registrar"  # a role for a controller that registers its own webhook
LEASE = "muster"
# A Lease that the working controller renews, elected or not, in a place that every user knows.
HEARTBEAT_NAMESPACE, HEARTBEAT = "kube-public", "muster-heartbeat"
POD_IDENTITY = rf"{NAME}-[a-z0-9]+-[a-z0-9]{{5}}_.+"  # how a pod of the Deployment signs the Lease
# The installed webhook. One that a controller outside the cluster registers has a name of its own.
WEBHOOK = "muster-service"
SELECTOR = {"app.kubernetes.io/name": NAME, "app.kubernetes.io/component": "controller"}
LABELS = {"app.kubernetes.io/name": NAME} | MANAGED_BY


def manifest(api_version: str, kind: str, name: str, namespace: str = "", **fields: object) -> Json:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": LABELS}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def by_group(kinds: Iterable[type[Object] | str]) -> dict[str, list[str]]:
    """Their plurals. A kind that has no model is spelled `plural.group`."""
    plurals: dict[str, list[str]] = {}
    for kind in kinds:
        if isinstance(kind, str):
            plural, _, group = kind.partition(".")
        else:
            plural, group = kind.PLURAL, kind.group()
        plurals.setdefault(group, []).append(plural)
    return plurals
