"""Which of a job's containers a command runs in, and the command if the user names none."""

from collections.abc import Iterable

from muster.api.k8s.pod import Pod
from muster.cli.errors import CommandError
from muster.cli.lookup import handle
from muster.integrations.interface import GenericJob

SHELL = ("sh", "-c", "if command -v bash >/dev/null; then exec bash; else exec sh; fi")
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
MOST_LISTED = 8


def main_container(pod: Pod) -> str:
    """The one that kubectl would choose."""
    names = [container.name for container in pod.spec.containers]
    preferred = pod.metadata.annotations.get(DEFAULT_CONTAINER, "")
    return preferred if preferred in names else names[0]


def running(pods: Iterable[Pod]) -> list[Pod]:
    """Those whose main container runs."""
    return [
        pod
        for pod in pods
        for status in pod.status.container_statuses
        if pod.live and status.name == main_container(pod) and status.state.running
    ]


def pod_of_rank(job: GenericJob, pods: list[Pod], rank: str | None) -> Pod:
    """`pods` are the job's running ones. With no `rank`, the first."""
    ranks = {job.rank_of(pod) or pod.metadata.name: pod for pod in pods}
    ordered = sorted(ranks, key=_by_role_and_number)
    if rank is None or rank in ranks:
        return ranks[ordered[0] if rank is None else rank]
    known = ", ".join(ordered[:MOST_LISTED]) + ", ..." * (len(ordered) > MOST_LISTED)
    raise CommandError(f"{handle(job)} has no running rank {rank!r}; give --rank one of {known}")


def _by_role_and_number(rank: str) -> tuple[str, int, str]:
    """So that `2` comes before `10`, and `master-0` before `worker-0`."""
    role, _, number = rank.rpartition("-")
    return role, len(number), number
