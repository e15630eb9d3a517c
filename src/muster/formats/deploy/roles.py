"""Who may do what: the controller, a batch admin and a batch user."""

from collections import defaultdict
from collections.abc import Iterable

from muster.formats import batch, cluster, review
from muster.formats.clearml import job as clearml
from muster.formats.deploy import names
from muster.formats.deploy.names import manifest
from muster.formats.kinds import DEFINED_KINDS, JOB_KINDS
from muster.formats.kueue.queues import ClusterQueue, Cohort, LocalQueue
from muster.formats.kueue.workload import Workload
from muster.formats.objects import Json, Object
from muster.formats.pod import Pod
from muster.formats.site import Node, ResourceQuota
from muster.formats.volcano.command import Command
from muster.formats.volcano.pod_group import PodGroup
from muster.formats.volcano.queue import Queue

GROUP = "rbac.authorization.k8s.io"
ADMIN, USER, QUEUE_READER = "muster-batch-admin", "muster-batch-user", "muster-queue-reader"

_READ = "get list watch"
_EDIT = f"{_READ} create update patch delete deletecollection"
_WEBHOOKS = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
_LEASES = "leases.coordination.k8s.io"
_SURROUNDINGS: tuple[type[Object], ...] = (
    *(Node, ResourceQuota, cluster.Namespace, cluster.LimitRange, cluster.RuntimeClass),
    *(cluster.PriorityClass, cluster.Volume, cluster.VolumeClaim),
)
_MADE_KINDS = tuple(kind for kind in JOB_KINDS if kind.MAKES_PODS)


def manifests(namespace: str) -> list[Json]:
    roles = {
        names.CONTROLLER: controller(),
        ADMIN: _admin(),
        USER: _user(),
        QUEUE_READER: _allow(_READ, *(kind for kind in DEFINED_KINDS if not kind.NAMESPACED)),
    }
    return [
        manifest("v1", "ServiceAccount", names.NAME, namespace),
        *(manifest(f"{GROUP}/v1", "ClusterRole", name, rules=r) for name, r in roles.items()),
        manifest(
            f"{GROUP}/v1",
            "ClusterRoleBinding",
            names.CONTROLLER,
            roleRef={"apiGroup": GROUP, "kind": "ClusterRole", "name": names.CONTROLLER},
            subjects=[{"kind": "ServiceAccount", "name": names.NAME, "namespace": namespace}],
        ),
        *_heartbeat_reader(),
    ]


def _heartbeat_reader() -> list[Json]:
    """Whoever has a job may ask whether a controller runs, under whatever role they made it."""
    place = (names.HEARTBEAT, names.HEARTBEAT_NAMESPACE)
    rules = _allow("get", _LEASES, named=[names.HEARTBEAT])
    return [
        manifest(f"{GROUP}/v1", "Role", *place, rules=rules),
        manifest(
            f"{GROUP}/v1",
            "RoleBinding",
            *place,
            roleRef={"apiGroup": GROUP, "kind": "Role", "name": names.HEARTBEAT},
            subjects=[{"apiGroup": GROUP, "kind": "Group", "name": "system:authenticated"}],
        ),
    ]


def controller() -> list[Json]:
    fixtures = ("configmaps", "services", "networkpolicies.networking.k8s.io")
    return [
        *_allow(_READ, *DEFINED_KINDS, batch.Job, Pod, "events", *_SURROUNDINGS),
        *_allow(
            "patch", *JOB_KINDS, Workload, ClusterQueue, LocalQueue, Cohort, Queue, part="status"
        ),
        *_allow("create patch delete", Workload, PodGroup, batch.Job),  # it makes ClearML's Jobs
        *_allow("patch", ClusterQueue),
        *_allow("create patch", Queue),
        *_allow("delete", Command, *_MADE_KINDS),
        # Some clusters ask for this of whoever makes an object that blocks its owner's deletion.
        *_allow("update", *_MADE_KINDS, part="finalizers"),
        *_allow("create delete", Pod),
        *_allow("create", "events", _LEASES),
        # What a job's pods need. Each is read by name, to see whose it is, and none is listed.
        *_allow("get create patch delete", *fixtures),
        *_allow("get create delete", "secrets", cluster.VolumeClaim),
        *_allow("patch", "secrets", named=[clearml.SECRET]),
        *_allow(f"{_READ} update", _LEASES, named=[names.LEASE]),
        *_allow("patch", _LEASES, named=[names.HEARTBEAT]),
        *_allow("get patch", _WEBHOOKS, named=[names.WEBHOOK]),
        *_allow("create patch delete", _WEBHOOKS, named=[review.CONFIGURATION]),
    ]


def _admin() -> list[Json]:
    return [
        *_allow(_EDIT, *DEFINED_KINDS, batch.Job),
        *_allow("get update patch", *(kind for kind in JOB_KINDS if kind.SCALE), part="scale"),
        *_allow("get update patch", Workload, part="status"),
        *_allow(_READ, Pod, "events", Node, ResourceQuota, cluster.Namespace),
        *_allow("get", Pod, part="log"),
    ]


def _user() -> list[Json]:
    """Not pods, which would start without quota. `policies` narrows the writes down further."""
    return [
        *_allow(_EDIT, *JOB_KINDS),
        *_allow("get update patch", *(kind for kind in JOB_KINDS if kind.SCALE), part="scale"),
        *_allow(_READ, Workload, LocalQueue, PodGroup, Command, Pod, "events"),
        *_allow("get", Pod, part="log"),
        *_allow("patch", Workload),  # to hold and resume
        *_allow("create", Command),
    ]


def _allow(
    verbs: str, *kinds: type[Object] | str, part: str = "", named: Iterable[str] = ()
) -> list[Json]:
    """A rule for each API group. A kind that has no model is spelled `plural.group`."""
    by_group = defaultdict(list)
    for kind in kinds:
        if isinstance(kind, str):
            plural, _, group = kind.partition(".")
        else:
            plural, group = kind.PLURAL, kind.group()
        by_group[group].append(f"{plural}/{part}" if part else plural)
    only = {"resourceNames": list(named)} if named else {}
    return [
        {"apiGroups": [group], "resources": resources, **only, "verbs": verbs.split()}
        for group, resources in by_group.items()
    ]
