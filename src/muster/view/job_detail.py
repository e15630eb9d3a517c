"""The dashboard's page for one job."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.attempts import Attempt
from muster.api.kueue.workload import Workload
from muster.integrations.interface import GenericJob
from muster.integrations.queue_order import QueueOrder
from muster.integrations.workload.attempts import attempt_of
from muster.integrations.workload.failures import who
from muster.view import pods as pod_view
from muster.view.jobs import NO_CONTROLLER
from muster.view.preemptions import Preemptions
from muster.view.summaries import Row
from muster.view.why import Finding, Topic, explain

MOST_PODS = 200


class PodView(Struct, frozen=True, rename="camel"):
    uid: str
    name: str
    rank: str
    node: str
    phase: str
    note: str
    restarts: int
    created_at: datetime | None
    attempt: int


class JobDetail(Struct, frozen=True, rename="camel"):
    row: Row
    findings: tuple[Finding, ...]
    attempts: Sequence[Attempt]
    victims: Preemptions
    pods: list[PodView]
    pods_left_out: int


def view_job_detail(
    row: Row,
    job: GenericJob,
    workload: Workload | None,
    pods: Collection[Pod],
    order: QueueOrder | None,
    victims: Preemptions,
    now: float,
) -> JobDetail:
    """If there are too many pods to show, failed ones are kept first, and then live ones."""

    def interest(pod: Pod) -> tuple[bool, bool, float]:
        return pod.status.phase != "Failed", not pod.live, -seconds(pod.metadata.creation_timestamp)

    shown = [_view_pod(job, workload, pod) for pod in sorted(pods, key=interest)[:MOST_PODS]]
    shown.sort(key=lambda pod: (pod.rank.rstrip("0123456789"), len(pod.rank), pod.rank, pod.name))
    why = explain(job, workload, pods, order, now, no_controller=row.job.wait == NO_CONTROLLER)
    findings = tuple(each for each in why.findings if each.topic is not Topic.ATTEMPTS)
    return JobDetail(row, findings, why.attempts, victims, shown, len(pods) - len(shown))


def _view_pod(job: GenericJob, workload: Workload | None, pod: Pod) -> PodView:
    failure = pod_view.failure(job, pod)
    note = pod_view.obstacle(job, [pod]) or (failure.reason if failure else "")
    return PodView(
        pod.metadata.uid,
        pod.metadata.name,
        job.rank_of(pod),
        pod.spec.node_name,
        "Stopping" if pod.metadata.deleting and pod.live else pod.status.phase,
        note.removeprefix(who(job, pod)).strip(),
        pod_view.restarts(pod),
        pod.metadata.creation_timestamp,
        attempt_of(pod, job, workload),
    )
