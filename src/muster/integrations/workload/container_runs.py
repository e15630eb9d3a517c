"""The runs of a pod's containers whose logs its kubelet has: of each, the last two."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import ContainerState, Pod
from muster.api.kueue.workload import Workload
from muster.api.logs.container_log import ContainerLog
from muster.integrations.interface import GenericJob
from muster.integrations.managed.pods import ended_before_deletion
from muster.integrations.workload.attempts import attempt_of


class Run(NamedTuple):
    log: ContainerLog  # with no text
    previous: bool  # how to ask the kubelet for it

    @property
    def ended(self) -> bool:
        return self.log.exit_code is not None


def blank_log(pod: Pod, job: GenericJob | None, workload: Workload | None) -> ContainerLog:
    """What all the logs of a pod have in common."""
    return ContainerLog(
        namespace=pod.metadata.namespace,
        job_uid=pod.job_uid or "",
        attempt=attempt_of(pod, job, workload),
        rank=job.rank_of(pod) if job else "",
        pod=pod.metadata.name,
        pod_uid=pod.metadata.uid,
        container="",
        node=pod.spec.node_name,
    )


def runs_of(pod: Pod, blank: ContainerLog) -> Iterator[Run]:
    """In the order in which a pod starts them."""
    inits = pod.status.init_container_statuses
    sidecars = {each.name for each in pod.spec.init_containers if each.is_sidecar}
    killed = pod.metadata.deleting and not ended_before_deletion(pod)
    for index, status in enumerate(inits + pod.status.container_statuses):
        log = replace(blank, container=status.name, init=index < len(inits))
        present = status.state.running or status.state.terminated
        # While it waits to be restarted, the count is still that of the run which has ended.
        earlier = status.restart_count - bool(present)
        if status.last_state.terminated and earlier >= 0:
            yield Run(_of_run(log, earlier, status.last_state.terminated), previous=True)
        if present:
            log = replace(log, stopped=killed or status.name in sidecars)
            yield Run(_of_run(log, status.restart_count, present), previous=False)


def _of_run(log: ContainerLog, run: int, state: ContainerState) -> ContainerLog:
    started, ended = seconds(state.started_at), seconds(state.finished_at) or None
    return replace(log, run=run, started_at=started, ended_at=ended, exit_code=state.exit_code)
