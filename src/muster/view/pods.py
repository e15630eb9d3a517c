"""What a job's pods show: why one does not start, keeps crashing, or has failed."""

from collections.abc import Iterable, Iterator

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import ContainerStatus, Pod
from muster.api.kueue.attempts import FirstFailure
from muster.core.lifecycle.crash_loops import SHORT_RUN
from muster.integrations.interface import GenericJob
from muster.integrations.managed import pod_failures
from muster.integrations.managed.pods import scheduler_message, stamped_attempt
from muster.integrations.workload.failures import own_failure, who
from muster.view.phrases import times

RECOVERED_AFTER = 10.0  # seconds, on top of twice as long as its last run
OVERDUE_AFTER = 30.0  # seconds after the end of its grace period
_NORMAL_WAITS = ("", "ContainerCreating", "PodInitializing", "CrashLoopBackOff")


def statuses(pod: Pod) -> tuple[ContainerStatus, ...]:
    return pod.status.init_container_statuses + pod.status.container_statuses


def restarts(pod: Pod) -> int:
    return sum(each.restart_count for each in statuses(pod))


def sidecars(pod: Pod) -> set[str]:
    return {each.name for each in pod.spec.init_containers if each.is_sidecar}


def obstacle(job: GenericJob, pods: Iterable[Pod]) -> str:
    """Why the job's first stuck pod is not running. Empty if none is stuck."""
    for pod in sorted(pods, key=lambda pod: (not pod.spec.other_gates, pod.metadata.name)):
        if pod.live and not pod.metadata.deleting and (cause := next(_obstacles(pod), "")):
            return f"{who(job, pod)} {cause}"
    return ""


def _obstacles(pod: Pod) -> Iterator[str]:
    if gates := pod.spec.other_gates:
        yield f"waits for whoever set its scheduling gate {', '.join(gates)} to remove it"
    elif pod.spec.is_gated:
        yield f"waits at muster's gate for {_awaited(pod)}"
    elif detail := scheduler_message(pod):
        yield f"has no node: {detail}"
    for status in statuses(pod):
        if (waiting := status.state.waiting) and waiting.reason not in _NORMAL_WAITS:
            yield f"cannot start {status.name}: {_joined(waiting.reason, waiting.message)}"


def _awaited(pod: Pod) -> str:
    made, claims = (
        {each.name for each in pod.status.resource_claim_statuses},
        pod.spec.resource_claims,
    )
    for each in claims:
        if (name := each.resource_claim_template_name) and each.name not in made:
            return f"a claim from ResourceClaimTemplate {name}; create that if it does not exist"
    text = "a node that suits it, and for the quota to use it"
    if shared := ", ".join(filter(None, (each.resource_claim_name for each in claims))):
        return f"{text}. It also waits if ResourceClaim {shared} is gone or is being deleted"
    return text


def unconfirmed_end(pods: Iterable[Pod], now: float) -> str:
    """What to do about a StatefulSet's pod that its node does not stop. Empty if there is none."""
    for pod in (each for each in pods if each.has_identity and each.live):
        if pod.metadata.deleting and now > seconds(pod.metadata.deletion_timestamp) + OVERDUE_AFTER:
            return (
                f"node {pod.spec.node_name} has not confirmed that pod {pod.metadata.name} has"
                " stopped, so no other can take its place; if the node is off, delete it, or give"
                " it the taint node.kubernetes.io/out-of-service:NoExecute"
            )
    return ""


def is_crash_looping(pod: Pod, now: float | None = None) -> bool:
    """Between two crashes a container runs for a moment, which only the time can tell."""
    if not pod.live or pod.metadata.deleting:
        return False
    restarted = pod_failures.restarts_of(pod)
    if restarted.is_down or now is None or restarted.count < 2:
        return restarted.is_down and pod.spec.restart_policy != "Never"
    runs = (each.state.running for each in statuses(pod) if each.restart_count == restarted.count)
    began = max((seconds(run.started_at) for run in runs if run), default=0.0)
    is_short = restarted.last_run < SHORT_RUN
    return is_short and now - began < 2 * restarted.last_run + RECOVERED_AFTER


def crash_loop(job: GenericJob, pod: Pod) -> str:
    count = pod_failures.restarts_of(pod).count
    lead = f"it is in a crash loop, restarted {times(count)}" if count else "it is being restarted"
    failed = failure(job, pod)
    why = failed.reason if failed else f"{who(job, pod)} exits with 0 under restartPolicy Always"
    return f"{lead}: {why}"


def failure(job: GenericJob, pod: Pod) -> FirstFailure | None:
    """How the pod failed by itself, if it did."""
    return own_failure(job, pod, stamped_attempt(pod) or 1)


def _joined(*parts: str) -> str:
    return ": ".join(filter(None, parts))
