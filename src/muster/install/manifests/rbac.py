"""Who may do what: the controller, a batch admin and a batch user."""

from muster.api.autoscalers.karpenter import NodePool
from muster.api.installation import names as installation
from muster.api.installation.names import manifest
from muster.api.installation.rules import READ, WRITE, allow
from muster.api.k8s import defaults
from muster.api.k8s.devices import DEVICE_KINDS, ResourceClaim, ResourceClaimTemplate
from muster.api.k8s.disruption_budget import DisruptionBudget
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.k8s.resource_quota import ResourceQuota
from muster.api.k8s.storage import StorageClass, Volume, VolumeClaim
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.api.kueue.workload import Workload
from muster.api.logs.kept_log import KeptLog
from muster.integrations import submitters, webhooks
from muster.integrations.kubeflow import autoscaler
from muster.integrations.registry import (
    ALL_KINDS,
    DEFINED_KINDS,
    EXTERNAL_KINDS,
    INTEGRATIONS,
    JOB_KINDS,
    LABELLED_PARENTS,
    POD_HOOKS,
)
from muster.integrations.trainer.runtime import ClusterTrainingRuntime

GROUP = "rbac.authorization.k8s.io"
ADMIN, USER, QUEUE_READER = "muster-batch-admin", "muster-batch-user", "muster-queue-reader"
VIEWER, API_CALLER = "muster-batch-viewer", "muster-api-caller"
LOG_READER, RUNTIME_READER = "muster-log-reader", "muster-runtime-reader"

WEBHOOKS = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
_POLICY_BINDINGS = "validatingadmissionpolicybindings.admissionregistration.k8s.io"
LEASES = "leases.coordination.k8s.io"
API_SERVICES = "apiservices.apiregistration.k8s.io"
_API_SERVICE_NAMES = [*map(installation.api_service, installation.AGGREGATED)]
_EVERYONE = {"apiGroup": GROUP, "kind": "Group", "name": "system:authenticated"}
_WATCHED: tuple[type[Object], ...] = (
    *(Node, ResourceQuota, defaults.Namespace, defaults.LimitRange, defaults.RuntimeClass),
    *(defaults.PriorityClass, Volume, VolumeClaim, StorageClass, DisruptionBudget),
    *DEVICE_KINDS,
)
_UPDATED_DEPENDENTS = (
    *("configmaps", "services", "networkpolicies.networking.k8s.io"),
    autoscaler.RESOURCE,
)
DEPENDENTS = (*_UPDATED_DEPENDENTS, "secrets", VolumeClaim.PLURAL)
# For `exec` and `run -it`. A WebSocket is a `get`, and from Kubernetes 1.35 a `create` as well.
_SHELLS = (*allow("get create", Pod, part="exec"), *allow("get create", Pod, part="attach"))
# The labels by which Kubernetes' roles for a namespace, and Kueue's two, aggregate each of these.
_PART_OF = {
    ADMIN: ["rbac.kueue.x-k8s.io/batch-admin"],
    USER: [
        "rbac.kueue.x-k8s.io/batch-user",
        *(f"{GROUP}/aggregate-to-{role}" for role in ("admin", "edit")),
    ],
    VIEWER: [f"{GROUP}/aggregate-to-view"],
    LOG_READER: [f"{GROUP}/aggregate-to-view"],  # which has `pods/log`; VIEWER alone has not
}


def manifests(namespace: str) -> list[Json]:
    roles = {
        installation.CONTROLLER: controller(),
        installation.REGISTRAR: allow("create patch", WEBHOOKS, named=[webhooks.CONFIGURATION]),
        ADMIN: _admin(),
        USER: _user(),
        VIEWER: _viewer(),
        LOG_READER: allow(READ, KeptLog),
        RUNTIME_READER: allow(READ, ClusterTrainingRuntime),
        QUEUE_READER: allow(READ, *(kind for kind in DEFINED_KINDS if not kind.NAMESPACED)),
    }
    account = {"kind": "ServiceAccount", "name": installation.NAME, "namespace": namespace}
    return [
        manifest("v1", "ServiceAccount", installation.NAME, namespace),
        *(_cluster_role(name, rules) for name, rules in roles.items()),
        _cluster_role_binding(installation.CONTROLLER, account),
        # Kubeflow's SDK reads a job's runtime, and a role in one namespace cannot allow that.
        _cluster_role_binding(RUNTIME_READER, _EVERYONE),
        *_heartbeat_reader(),
        *api_caller(),
    ]


def api_caller() -> list[Json]:
    """Anyone may ask the history, which goes by the user's rights to the jobs."""
    everything = f"*.{installation.HISTORY.partition('/')[0]}"
    role = _cluster_role(API_CALLER, allow("get list", everything))
    return [role, _cluster_role_binding(API_CALLER, _EVERYONE)]


def _heartbeat_reader() -> list[Json]:
    """Whoever has a job may ask whether a controller runs, under whatever role they made it."""
    place = (installation.HEARTBEAT, installation.HEARTBEAT_NAMESPACE)
    rules = allow("get", LEASES, named=[installation.HEARTBEAT])
    return [
        manifest(f"{GROUP}/v1", "Role", *place, rules=rules),
        manifest(
            f"{GROUP}/v1",
            "RoleBinding",
            *place,
            roleRef={"apiGroup": GROUP, "kind": "Role", "name": installation.HEARTBEAT},
            subjects=[_EVERYONE],
        ),
    ]


def controller() -> list[Json]:
    """`controller_policies` narrows its writes down further."""
    return [
        # It needs `get` to read an object again after a conflict, or after a lost reply.
        *allow(READ, *ALL_KINDS, *EXTERNAL_KINDS, Pod),
        # Where pods fit, what bears on their dry runs, and the Events about failed mounts.
        *allow("list watch", *_WATCHED, "events"),
        # The pod webhook reads what is above a new pod.
        *allow("get", *dict.fromkeys(kind for hook in POD_HOOKS for kind in hook.owners)),
        # Which nodes Karpenter could add. The cluster autoscaler's ConfigMap needs only `get`.
        *allow("list", NodePool),
        # To start and stop a job, to store its state, and to say on it that a write is refused.
        *allow("patch", *JOB_KINDS),
        *allow("patch", *JOB_KINDS, part="status"),
        *(rule for each in INTEGRATIONS for rule in each.controller_rules),
        # A job's pods. The patch places a gated one, or takes off a finalizer.
        *allow("create patch delete", Pod),
        # To keep the end of their logs, and to tell which of them failed first.
        *allow("get", Pod, part="log"),
        *allow("get list create update delete", KeptLog),
        # What those pods need. One whose name is taken is read, to see whose it is; none is listed.
        *allow("get create delete", *DEPENDENTS),
        *allow("patch", *_UPDATED_DEPENDENTS),
        *allow("create", "events"),
        # The election, and the sign that a controller runs. No role can limit a create to a name.
        *allow("create", LEASES),
        *allow(f"{READ} update", LEASES, named=[installation.LEASE]),
        *allow("patch", LEASES, named=[installation.HEARTBEAT]),
        # Each replica publishes its certificate, and removes the webhook of an outside controller.
        *allow("get patch", WEBHOOKS, named=[installation.WEBHOOK]),
        *allow("delete", WEBHOOKS, named=[webhooks.CONFIGURATION]),
        # To learn since when the name of a job's submitter can be trusted.
        *allow("get", _POLICY_BINDINGS, named=submitters.POLICIES),
        # The aggregated APIs: their registration, which this role owns, and their callers' rights.
        *allow("get create patch delete", API_SERVICES, named=_API_SERVICE_NAMES),
        *allow("get", f"clusterroles.{GROUP}", named=[installation.CONTROLLER]),
        *allow("create", "subjectaccessreviews.authorization.k8s.io"),
        *allow("get", defaults.Namespace),
    ]


def _admin() -> list[Json]:
    return [
        *allow(f"{READ} {WRITE}", *ALL_KINDS),
        *allow("get update patch", *(kind for kind in JOB_KINDS if kind.SCALE), part="scale"),
        *allow("get update patch", Workload, part="status"),
        *allow(READ, *DEVICE_KINDS),
        *allow(WRITE, ResourceClaimTemplate),
        *_pending_workloads(ClusterQueue, LocalQueue),
        *allow(
            READ, Pod, *LABELLED_PARENTS.values(), "events", Node, ResourceQuota, defaults.Namespace
        ),
        *allow("get", Pod, part="log"),
        *allow(READ, KeptLog),
    ]


def _viewer() -> list[Json]:
    kinds = (kind for kind in ALL_KINDS if kind.NAMESPACED)
    return [*allow(READ, *kinds), *_pending_workloads(LocalQueue)]


def _pending_workloads(*queues: type[Object]) -> list[Json]:
    """Those of a ClusterQueue name the jobs of every namespace."""
    plurals = (f"{kind.PLURAL}.{installation.VISIBILITY_GROUP}" for kind in queues)
    return allow("get", *plurals, part=installation.PENDING_WORKLOADS)


def _user() -> list[Json]:
    """No right to create pods, which would run without quota. Policies narrow it further."""
    return [
        *_viewer(),
        *allow(WRITE, *JOB_KINDS),
        *allow("get update patch", *(kind for kind in JOB_KINDS if kind.SCALE), part="scale"),
        *allow(READ, Pod, *LABELLED_PARENTS.values(), "events"),
        *allow("get", Pod, part="log"),
        *_SHELLS,
        # Whoever may edit a claim can take off its finalizer, and so free devices that are in use.
        *allow(READ, ResourceClaim),
        *allow(f"{READ} {WRITE}", ResourceClaimTemplate),
        *allow(READ, KeptLog),
        # Their own, for `muster run` to see its Pod Security level and its range of users.
        *allow("get", defaults.Namespace),
        *(rule for each in INTEGRATIONS for rule in each.user_rules),
    ]


def _cluster_role(name: str, rules: list[Json]) -> Json:
    role = manifest(f"{GROUP}/v1", "ClusterRole", name, rules=rules)
    role["metadata"]["labels"] = installation.LABELS | dict.fromkeys(_PART_OF.get(name, ()), "true")
    return role


def _cluster_role_binding(role: str, subject: Json) -> Json:
    reference = {"apiGroup": GROUP, "kind": "ClusterRole", "name": role}
    kind = (f"{GROUP}/v1", "ClusterRoleBinding")
    return manifest(*kind, role, roleRef=reference, subjects=[subject])
