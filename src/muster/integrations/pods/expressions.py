"""CEL about a pod, for the pod webhook's conditions and for the admission policies."""

from muster import keys
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.kueue.expressions import IS_ADMIN
from muster.api.kueue.grants import SYSTEM_NAMESPACE


def has_label(key: str, pod: str = "object") -> str:
    return f"{pod}.metadata.?labels[?'{key}'].hasValue()"


def has_annotation(key: str, pod: str = "object") -> str:
    return f"{pod}.metadata.?annotations[?'{key}'].hasValue()"


def has_gate(pod: str, *gates: str) -> str:
    """By default, either of the two gates that muster opens."""
    names = [*gates] or [keys.GATE, kueue.ADMISSION_GATE]
    return f"{pod}.spec.?schedulingGates.orValue([]).exists(g, g.name in {names})"


def is_controlled_by(test: str) -> str:
    """`test` is about `r`, the owner reference."""
    owners = "object.metadata.?ownerReferences.orValue([])"
    return f"{owners}.exists(r, r.?controller.orValue(false) && {test})"


def outside_system(own_namespace: str) -> Json:
    """The namespace selector that spares the pods which the cluster and muster need to recover."""
    spared = [SYSTEM_NAMESPACE, own_namespace]
    term = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": spared}
    return {"matchExpressions": [term]}


def without_labels(*names: str) -> Json:
    """The object selector for pods that have none of these."""
    return {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in names]}


def _is_made_by_controller_of(group: str, kind: str) -> str:
    """Anyone can write an owner reference. Only the kind's controller can write its status."""
    owned = is_controlled_by(f"r.apiVersion == '{group}/v1' && r.kind == '{kind}'")
    status = f"authorizer.group('{group}').resource('{kind.lower()}s').subresource('status')"
    return f"{owned} && {status}.namespace(request.namespace).check('update').allowed()"


# In some clusters, Kubernetes' own controllers are admins. They copy whatever a template says.
_FROM_A_TEMPLATE = is_controlled_by("r.apiVersion in ['v1', 'apps/v1']")
_IS_MUSTERS = f"(request.?dryRun.orValue(false) || !{_FROM_A_TEMPLATE}) && {IS_ADMIN}"
_IS_STATIC = (
    f"{has_annotation('kubernetes.io/config.mirror')}"
    " && 'system:nodes' in request.userInfo.?groups.orValue([])"
)
_HAS_A_JOBS_LABEL = f"({has_label(keys.JOB_UID)} || {has_label(kueue.POD_SET)})"
_IS_A_JOB_ITSELF = f"({has_label(kueue.MANAGED)} || {has_gate('object', kueue.ADMISSION_GATE)})"
_IS_ACCOUNTED_FOR = (
    # This may be forged, but the pod gets through the gate only on that job's quota.
    f"{has_label(keys.JOB_UID)} && {has_gate('object', keys.GATE)}",
    # The Job has no gate: Kueue started it, or it names its node.
    f"{_HAS_A_JOBS_LABEL} && {_is_made_by_controller_of('batch', 'Job')}",
    # These two are charged without being held.
    f"!{_HAS_A_JOBS_LABEL} && {_is_made_by_controller_of('apps', 'DaemonSet')}",
    _IS_STATIC,
)
# True of a new pod that needs nothing of the webhook.
IS_EXEMPT = (
    f"(!{_IS_A_JOB_ITSELF} && ({' || '.join(_IS_ACCOUNTED_FOR)})"
    f" || {has_label(keys.JOB_UID)} && {_IS_MUSTERS})"
)
