"""What a job's pods show: why one does not start, and which one failed first."""

import math
import signal
from collections.abc import Iterable, Iterator

from msgspec import Struct

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import ContainerState, ContainerStatus, Pod
from muster.integrations.interface import GenericJob
from muster.integrations.managed.pods import scheduler_message

_NORMAL_WAITS = ("", "ContainerCreating", "PodInitializing")
_SIGNALS = {128 + signum: signum.name for signum in signal.Signals}


class Failure(Struct, frozen=True):
    code: int
    text: str
    at: float  # Kubernetes keeps whole seconds only
    seen: int = 0  # the order in which failures came, for whoever was watching


def who(job: GenericJob, pod: Pod) -> str:
    rank = job.rank_of(pod)
    return f"rank {rank}" if rank else f"pod {pod.metadata.name}"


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
        yield "waits at muster's gate for a node that suits it, and for the quota to use it"
    elif detail := scheduler_message(pod):
        yield f"has no node: {detail}"
    for status in statuses(pod):
        if (waiting := status.state.waiting) and waiting.reason not in _NORMAL_WAITS:
            yield f"cannot start {status.name}: {_joined(waiting.reason, waiting.message)}"


def failure(job: GenericJob, pod: Pod) -> Failure | None:
    """How the pod failed, if it did. A pod that is being deleted was killed, and does not count."""
    if pod.metadata.deleting or pod.status.phase == "Succeeded":
        return None
    ends = [
        end
        for status in statuses(pod)
        if status.name not in sidecars(pod)
        for end in (status.state.terminated or status.last_state.terminated,)
        if end and end.exit_code
    ]
    pod_reason = _joined(pod.status.reason, pod.status.message)
    if end := min(ends, key=_finished, default=None):
        text = f"{who(job, pod)} {_ending(end)}"
        return Failure(end.exit_code or 1, _joined(text, pod_reason), _finished(end))
    if pod.status.phase == "Failed":
        created = seconds(pod.metadata.creation_timestamp)
        return Failure(1, _joined(f"{who(job, pod)} failed", pod_reason), created)
    return None


def first(failures: Iterable[Failure]) -> Failure | None:
    """The failure that most likely caused the others: the earliest, then the most specific code.

    A process that has merely lost a peer tends to exit with 1, or to abort.
    """
    return min(failures, key=lambda f: (f.at, f.seen, _vagueness(f.code), f.text), default=None)


def _vagueness(code: int) -> int:
    aborted = _SIGNALS.get(code) in ("SIGABRT", "SIGPIPE", "SIGTERM")
    return 2 if aborted else 1 if code == 1 else 0


def _finished(end: ContainerState) -> float:
    return seconds(end.finished_at) or math.inf


def _ending(end: ContainerState) -> str:
    if end.reason == "OOMKilled":
        return f"ran out of memory (code {end.exit_code})"
    if end.reason == "StartError":
        return _joined("did not start", end.message)
    name = _SIGNALS.get(end.exit_code or 0)
    return f"exited with code {end.exit_code}" + (f" ({name})" if name else "")


def _joined(*parts: str) -> str:
    return ": ".join(filter(None, parts))
