"""The names of an installation's objects, and the metadata that they all have."""

from collections.abc import Iterable

from muster.api.k8s.crd import MANAGED_BY
from muster.api.k8s.meta import Json, Object

NAMESPACE = "muster-system"
NAME = "muster"  # of the Deployment, and of its account, Service, ConfigMap and disruption budget
CONTROLLER = "muster-controller"  # the role, and its binding
REGISTRAR = "muster-webhook-registrar"  # a role for a controller that registers its own webhook
LEASE = "muster"
# The active controller renews this Lease, with or without leader election. It has a fixed name and
# namespace, so that any user can find it.
HEARTBEAT_NAMESPACE, HEARTBEAT = "kube-public", "muster-heartbeat"
POD_IDENTITY = rf"{NAME}-[a-z0-9]+-[a-z0-9]{{5}}_.+"  # a Deployment pod's name in the Lease
# The installed webhook. One that a controller outside the cluster registers has a name of its own.
WEBHOOK = "muster-service"
HISTORY = "history.muster.local/v1"
VISIBILITY_GROUP, PENDING_WORKLOADS = "visibility.kueue.x-k8s.io", "pendingworkloads"
VISIBILITY = (f"{VISIBILITY_GROUP}/v1beta1", f"{VISIBILITY_GROUP}/v1beta2")
AGGREGATED = (HISTORY, *VISIBILITY)  # what the controller may serve through the API server
API_PRIORITY = 100  # below every other group, so that kubectl takes no one else's name for ours
HISTORY_URL = "MUSTER_HISTORY_URL"  # the controller's variable that names its database
SELECTOR = {"app.kubernetes.io/name": NAME, "app.kubernetes.io/component": "controller"}
LABELS = {"app.kubernetes.io/name": NAME} | MANAGED_BY


def manifest(api_version: str, kind: str, name: str, namespace: str = "", **fields: object) -> Json:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": LABELS}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def api_service(api_version: str) -> str:
    """The name that an aggregated API's APIService must have."""
    return ".".join(reversed(api_version.split("/")))


def by_group(kinds: Iterable[type[Object] | str]) -> dict[str, list[str]]:
    """The kinds' plurals, by API group. A kind with no model is given as `plural.group`."""
    plurals: dict[str, list[str]] = {}
    for kind in kinds:
        if isinstance(kind, str):
            plural, _, group = kind.partition(".")
        else:
            plural, group = kind.PLURAL, kind.group()
        if plural not in plurals.setdefault(group, []):  # a kind may have two classes
            plurals[group].append(plural)
    return plurals
