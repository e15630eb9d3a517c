"""Who may do what: the controller, a batch admin and a batch user."""

from collections.abc import Iterable

from muster.api import installation
from muster.api.installation import manifest
from muster.api.k8s import defaults
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.k8s.resource_quota import ResourceQuota
from muster.api.k8s.storage import Volume, VolumeClaim
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue
from muster.api.kueue.workload import Workload
from muster.integrations import webhooks
from muster.integrations.batch import job as batch
from muster.integrations.clearml import job as clearml
from muster.integrations.registry import DEFINED_KINDS, JOB_KINDS
from muster.integrations.volcano.command import Command
from muster.integrations.volcano.pod_group import PodGroup
from muster.integrations.volcano.queue import Queue

GROUP = "rbac.authorization.k8s.io"
ADMIN, USER, QUEUE_READER = "muster-batch-admin", "muster-batch-user", "muster-queue-reader"
VIEWER = "muster-batch-viewer"

_READ = "get list watch"
_WRITE = "create update patch delete deletecollection"
WEBHOOKS = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
LEASES = "leases.coordination.k8s.io"
_SURROUNDINGS: tuple[type[Object], ...] = (
    *(Node, ResourceQuota, defaults.Namespace, defaults.LimitRange, defaults.RuntimeClass),
    *(defaults.PriorityClass, Volume, VolumeClaim),
)
_UPDATED_FIXTURES = ("configmaps", "services", "networkpolicies.networking.k8s.io")
FIXTURES = (*_UPDATED_FIXTURES, "secrets", VolumeClaim.PLURAL)
# The labels by which Kubernetes' roles for a namespace, and Kueue's two, take in each of these.
_PART_OF = {
    ADMIN: ["rbac.kueue.x-k8s.io/batch-admin"],
    USER: [
        "rbac.kueue.x-k8s.io/batch-user",
        *(f"{GROUP}/aggregate-to-{role}" for role in ("admin", "edit")),
    ],
    VIEWER: [f"{GROUP}/aggregate-to-view"],
}
_MADE_KINDS = tuple(kind for kind in JOB_KINDS if kind.MAKES_PODS)


def manifests(namespace: str) -> list[Json]:
    roles = {
        installation.CONTROLLER: controller(),
        installation.REGISTRAR: _allow("create patch", WEBHOOKS, named=[webhooks.CONFIGURATION]),
        ADMIN: _admin(),
        USER: _user(),
        VIEWER: _viewer(),
        QUEUE_READER: _allow(_READ, *(kind for kind in DEFINED_KINDS if not kind.NAMESPACED)),
    }
    return [
        manifest("v1", "ServiceAccount", installation.NAME, namespace),
        *(_cluster_role(name, rules) for name, rules in roles.items()),
        manifest(
            f"{GROUP}/v1",
            "ClusterRoleBinding",
            installation.CONTROLLER,
            roleRef={"apiGroup": GROUP, "kind": "ClusterRole", "name": installation.CONTROLLER},
            subjects=[
                {"kind": "ServiceAccount", "name": installation.NAME, "namespace": namespace}
            ],
        ),
        *_heartbeat_reader(),
    ]


def _heartbeat_reader() -> list[Json]:
    """Whoever has a job may ask whether a controller runs, under whatever role they made it."""
    place = (installation.HEARTBEAT, installation.HEARTBEAT_NAMESPACE)
    rules = _allow("get", LEASES, named=[installation.HEARTBEAT])
    return [
        manifest(f"{GROUP}/v1", "Role", *place, rules=rules),
        manifest(
            f"{GROUP}/v1",
            "RoleBinding",
            *place,
            roleRef={"apiGroup": GROUP, "kind": "Role", "name": installation.HEARTBEAT},
            subjects=[{"apiGroup": GROUP, "kind": "Group", "name": "system:authenticated"}],
        ),
    ]


def controller() -> list[Json]:
    """`controller_policies` narrows its writes down further."""
    return [
        # It gets an object again when a write to it has clashed, or has lost its reply.
        *_allow(_READ, *DEFINED_KINDS, batch.Job, Pod),
        # Where pods fit, what they will request, and a kubelet's word on a missing volume.
        *_allow("list watch", *_SURROUNDINGS, "events"),
        # Each Workload and PodGroup stands for a job, and comes and goes with it.
        *_allow("create patch delete", Workload, PodGroup),
        # Admissions, the life of a job, and what a queue holds.
        *_allow(
            "patch", *JOB_KINDS, Workload, ClusterQueue, LocalQueue, Cohort, Queue, part="status"
        ),
        # To start and stop a batch Job, and to say on any job that a write is refused.
        *_allow("patch", *JOB_KINDS),
        # One Job for each ClearML task.
        *_allow("create delete", batch.Job),
        # The finalizer of a queue that is in use; and the Queues `root` and `default`.
        *_allow("patch", ClusterQueue),
        *_allow("create patch", Queue),
        # A Command that has been carried out, and a job whose time to live is over.
        *_allow("delete", Command, *_MADE_KINDS),
        # Some clusters ask for this of whoever makes an object that blocks its owner's deletion.
        *_allow("update", *_MADE_KINDS, part="finalizers"),
        # A job's pods. The patch takes off a finalizer.
        *_allow("create patch delete", Pod),
        # What those pods need. One whose name is taken is read, to see whose it is; none is listed.
        *_allow("get create delete", *FIXTURES),
        *_allow("patch", *_UPDATED_FIXTURES),
        *_allow("patch", "secrets", named=[clearml.SECRET]),
        *_allow("create", "events"),
        # The election, and the sign that a controller runs. No role can limit a create to a name.
        *_allow("create", LEASES),
        *_allow(f"{_READ} update", LEASES, named=[installation.LEASE]),
        *_allow("patch", LEASES, named=[installation.HEARTBEAT]),
        # Each replica publishes its certificate, and removes the webhook of an outside controller.
        *_allow("get patch", WEBHOOKS, named=[installation.WEBHOOK]),
        *_allow("delete", WEBHOOKS, named=[webhooks.CONFIGURATION]),
    ]


def _admin() -> list[Json]:
    return [
        *_allow(f"{_READ} {_WRITE}", *DEFINED_KINDS, batch.Job),
        *_allow("get update patch", *(kind for kind in JOB_KINDS if kind.SCALE), part="scale"),
        *_allow("get update patch", Workload, part="status"),
        *_allow(_READ, Pod, "events", Node, ResourceQuota, defaults.Namespace),
        *_allow("get", Pod, part="log"),
    ]


def _viewer() -> list[Json]:
    return _allow(_READ, *JOB_KINDS, Workload, LocalQueue, PodGroup, Command)


def _user() -> list[Json]:
    """Not pods, which would start without quota. `policies` narrows the writes down further."""
    return [
        *_viewer(),
        *_allow(_WRITE, *JOB_KINDS),
        *_allow("get update patch", *(kind for kind in JOB_KINDS if kind.SCALE), part="scale"),
        *_allow(_READ, Pod, "events"),
        *_allow("get", Pod, part="log"),
        *_allow("patch", Workload),  # to hold and resume
        *_allow("create", Command),
    ]


def _cluster_role(name: str, rules: list[Json]) -> Json:
    role = manifest(f"{GROUP}/v1", "ClusterRole", name, rules=rules)
    role["metadata"]["labels"] = installation.LABELS | dict.fromkeys(_PART_OF.get(name, ()), "true")
    return role


def _allow(
    verbs: str, *kinds: type[Object] | str, part: str = "", named: Iterable[str] = ()
) -> list[Json]:
    """A rule for each API group."""
    only = {"resourceNames": list(named)} if named else {}
    return [
        {
            "apiGroups": [group],
            "resources": [f"{plural}/{part}" if part else plural for plural in plurals],
            **only,
            "verbs": verbs.split(),
        }
        for group, plurals in installation.by_group(kinds).items()
    ]
