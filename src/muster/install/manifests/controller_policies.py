"""What the controller's account may not do, though its role has the verb.

A role cannot say "only the pods of jobs". Without these, whoever got the controller's token could
become any service account, or have every request in the cluster sent to a webhook of theirs.
"""

from muster import keys
from muster.api.autoscalers.provisioning_request import PodTemplate, ProvisioningRequest
from muster.api.installation import names as installation
from muster.api.installation.policies import on, policy
from muster.api.k8s import pod
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.kueue.expressions import IS_ADMIN, is_labelled
from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.api.kueue.workload import Workload
from muster.install.manifests import rbac
from muster.integrations.batch import job as batch
from muster.integrations.clearml import job as clearml
from muster.integrations.kubeflow import autoscaler
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.integrations.pods import policies as pod_policies
from muster.integrations.pods.expressions import has_gate, has_label, without_labels
from muster.integrations.registry import EXTERNAL_KINDS, JOB_KINDS, POD_HOOKS
from muster.integrations.scheduler_groups.volcano import SCHEDULER
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.job_flow import JobFlow
from muster.integrations.volcano.job import job as volcano

_TOKEN = "kubernetes.io/service-account-token"
_WRITES = ("CREATE", "UPDATE", "DELETE")
_SAME_SPEC = "object.spec == oldObject.spec"
# Beside its images, the API server lets a gated pod change little but where it may run.
_PLACES = " && ".join(
    [
        has_gate("oldObject", *pod.OUR_GATES),
        "object.spec.containers == oldObject.spec.containers",
        "object.spec.?initContainers.orValue([]) == oldObject.spec.?initContainers.orValue([])",
    ]
)


def manifests(namespace: str) -> list[Json]:
    account = f"system:serviceaccount:{namespace}:{installation.NAME}"
    applies = f"request.userInfo.username == '{account}'"
    not_in_system = {
        f"oldObject != null || request.namespace != '{SYSTEM_NAMESPACE}'": (
            f"muster runs nothing in {SYSTEM_NAMESPACE}; submit the job in another namespace"
        )
    }
    return [
        *policy(
            "muster-controller-objects",
            on(rbac.DEPENDENTS, *_WRITES),
            applies,
            not_in_system | _objects() | _autoscalers(),
        ),
        *_pods(applies, not_in_system | _objects() | _pod_specs()),
        *_pod_statuses(applies),
        *policy(
            "muster-controller-jobs",
            on([batch.Job], "CREATE", "DELETE"),
            applies,
            not_in_system | _jobs(),
        ),
        *policy(
            "muster-controller-volcano-jobs",
            on([volcano.Job], "CREATE"),
            applies,
            not_in_system | _volcano_jobs(),
        ),
        *policy(
            "muster-controller-provisioning",
            on([ProvisioningRequest, PodTemplate], "CREATE", "DELETE"),
            applies,
            not_in_system | _provisioning(),
        ),
        *policy("muster-controller-leases", on([rbac.LEASES], "CREATE"), applies, _leases()),
        *policy("muster-controller-webhook", on([rbac.WEBHOOKS], "UPDATE"), applies, _webhook()),
        *policy(
            "muster-controller-apis",
            on([rbac.API_SERVICES], "CREATE", "UPDATE"),
            applies,
            _api_services(namespace),
        ),
    ]


def _pods(by_muster: str, musters_rules: dict[str, str]) -> list[Json]:
    """It has the tenants' rules too, because each policy on pods slows every write of a pod."""
    tenants_rules = pod_policies.tenants_rules(POD_HOOKS)
    keeps_all = " && ".join(f"({rule})" for rule in tenants_rules)
    breaks_one = f"request.operation == 'UPDATE' && !({keeps_all})"
    return policy(
        "muster-pods",
        on([pod.Pod], *_WRITES),
        f"{by_muster} || {breaks_one} && !{IS_ADMIN}",
        {f"!({by_muster}) || ({rule})": message for rule, message in musters_rules.items()}
        | {f"{by_muster} || {rule}": message for rule, message in tenants_rules.items()},
    )


def _pod_statuses(by_muster: str) -> list[Json]:
    """Such a write can change labels too. The selector spares the many that jobs' pods get."""
    rules = {"false": "muster writes only what belongs to a job"}
    rule, binding = policy("muster-pod-statuses", on(["pods/status"], "UPDATE"), by_muster, rules)
    rule["spec"]["matchConstraints"]["objectSelector"] = without_labels(keys.JOB_UID, kueue.MANAGED)
    return [rule, binding]


def _pod_specs() -> dict[str, str]:
    rule = f"request.operation != 'UPDATE' || {_SAME_SPEC} || {_PLACES}"
    return {rule: "muster changes no pod's spec, except to place one that has its gate"}


def _objects() -> dict[str, str]:
    # A job under another's CRD need not be queued, so its pods go by their labels.
    own = (kind for kind in JOB_KINDS if kind not in EXTERNAL_KINDS)
    kinds = [f"{each}/{kind.KIND}" for kind in own for each in kind.api_versions()]
    is_queued = " || ".join(has_label(key, "o") for key in (kueue.MANAGED, kueue.POD_SET))
    owners = "o.metadata.?ownerReferences.orValue([])"
    of_a_job = " || ".join(
        [
            f"{owners}.exists(r, r.apiVersion + '/' + r.kind in {kinds})",
            f"request.resource.resource == 'pods' && ({is_queued})",
            # These two are left on the pods of a job that is gone.
            f"o.metadata.?labels.orValue({{}}).exists(k, k in {[keys.JOB_UID, pod.BATCH_JOB_UID]})",
            f"'{keys.JOB_TRACKING}' in o.metadata.?finalizers.orValue([])",
            # Nothing would ever bind this pod, so its owner is made to create another.
            "request.resource.resource == 'pods' && object == null && !has(o.spec.nodeName)"
            f" && o.spec.?schedulerName.orValue('') == '{SCHEDULER}'",
            f"request.resource.resource == 'secrets' && o.metadata.name in {[*clearml.SECRETS]}",
            # By this one the API server finds a controller that runs outside the cluster.
            f"request.resource.resource == 'services' && o.metadata.name == '{installation.NAME}'"
            f" && request.namespace == '{installation.HEARTBEAT_NAMESPACE}'",
        ]
    )
    is_secret = "request.resource.resource == 'secrets'"
    return {
        f"[oldObject == null ? object : oldObject].all(o, {of_a_job})": (
            "muster writes only what belongs to a job"
        ),
        f"!({is_secret} && object != null) || object.type != '{_TOKEN}'": (
            "muster asks for no service account's token"
        ),
    }


def _autoscalers() -> dict[str, str]:
    """Kubernetes lets an autoscaler resize whatever it names, such as a site's own Deployment."""
    is_written = f"request.resource.resource == '{autoscaler.PLURAL}' && object != null"
    rule = f"!({is_written}) || object.spec.scaleTargetRef.kind == '{PyTorchJob.KIND}'"
    return {rule: f"muster's autoscalers resize only {PyTorchJob.KIND}s"}


def _jobs() -> dict[str, str]:
    rule = f"[oldObject == null ? object : oldObject].all(o, {is_labelled('o')})"
    return {rule: "muster makes and deletes only queued Jobs"}


def _volcano_jobs() -> dict[str, str]:
    kinds = [f"{kind.API_VERSION}/{kind.KIND}" for kind in (CronJob, JobFlow)]
    owners = "object.metadata.?ownerReferences.orValue([])"
    rule = f"{owners}.exists(r, r.apiVersion + '/' + r.kind in {kinds})"
    return {rule: "muster makes only the Volcano Jobs of CronJobs and JobFlows"}


def _provisioning() -> dict[str, str]:
    """One that was orphaned has no owner, and must still be deleted."""
    owners = "object.metadata.?ownerReferences.orValue([])"
    is_owned = f"object == null || {owners}.exists(r, r.kind == '{Workload.KIND}')"
    is_marked = f"[oldObject == null ? object : oldObject].all(o, {has_label(kueue.MANAGED, 'o')})"
    return {f"({is_owned}) && {is_marked}": "muster asks for nodes only for Workloads"}


def _leases() -> dict[str, str]:
    ours = [installation.LEASE, installation.HEARTBEAT]
    return {f"object.metadata.name in {ours}": "muster has its own Leases"}


def _webhook() -> dict[str, str]:
    fields = ("rules", "namespaceSelector", "objectSelector", "matchConditions")
    view = ", ".join(f"dyn(w.?{each})" for each in fields)
    view += ", dyn(w.clientConfig.?service), dyn(w.clientConfig.?url)"
    same = f"object.webhooks.map(w, [{view}]) == oldObject.webhooks.map(w, [{view}])"
    return {
        f"object.metadata.name != '{installation.WEBHOOK}' || {same}": (
            "muster changes only the certificates of its webhook"
        )
    }


def _api_services(namespace: str) -> dict[str, str]:
    ours = [
        f"object.spec.service.name == '{installation.NAME}'",
        f"object.spec.service.namespace in ['{namespace}', '{installation.HEARTBEAT_NAMESPACE}']",
        f"object.spec.groupPriorityMinimum == {installation.API_PRIORITY}",
    ]
    return {" && ".join(ours): "muster's APIs are served by muster, and come after all others"}
