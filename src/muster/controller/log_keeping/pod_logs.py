"""What the leader knows of one pod's logs, and which of them are to be kept where."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.pod import Pod
from muster.api.logs.container_log import ContainerLog, RunId
from muster.core.workload.info import Outcome
from muster.integrations.interface import GenericJob
from muster.integrations.workload.container_runs import Run, runs_of


@dataclass(slots=True, eq=False)
class PodLogs:
    pod: Pod  # as last seen
    blank: ContainerLog
    gone_at: float | None = None
    node_lost: bool = False
    expected_until: float = 0.0  # muster, or somebody else, is about to delete it
    held_until: float = 0.0  # set once, so that its deletion is put off only once
    # The latest that has been read of each run that is not final yet.
    tails: dict[RunId, ContainerLog] = field(default_factory=dict)
    # The runs that need no more reading for each of the two places.
    in_cluster: frozenset[RunId] = frozenset()
    in_history: frozenset[RunId] = frozenset()

    def runs(self) -> Iterator[Run]:
        return runs_of(self.pod, self.blank)

    @property
    def is_going(self) -> bool:
        """Whether its kubelet is about to forget it, or can no longer be asked."""
        return self.gone_at is not None or self.pod.metadata.deleting or self.node_lost

    def may_restart(self, run: Run) -> bool:
        restarts = self.pod.spec.restart_policy != "Never" or run.log.init  # as a sidecar does
        return restarts and self.pod.live and not self.is_going

    def is_for_cluster(self, log: ContainerLog, job: GenericJob | None, now: float) -> bool:
        """Etcd gets what explains a failure or a stop, and nothing of a job that just succeeds."""
        if job is None or log.id in self.in_cluster:
            return False
        if log.failed or job.metadata.annotations.get(keys.KEEP_LOGS) == "true":
            return True
        is_cut_short = (
            self.is_going or now < self.expected_until or self.pod.status.phase == "Failed"
        )
        return is_cut_short and not _has_succeeded(job)


def _has_succeeded(job: GenericJob) -> bool:
    try:
        return job.progress().outcome is Outcome.SUCCEEDED
    except BadField:
        return False
