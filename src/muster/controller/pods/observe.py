"""One look at a job whose pods muster makes: its pods, and the life that follows from them."""

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster.api.k8s.meta import BadField
from muster.api.k8s.pod import Pod
from muster.controller.state.informers import World
from muster.controller.state.nodes import Surveyor
from muster.core import reasons
from muster.core.lifecycle import desired_pods, sync
from muster.core.lifecycle.policy import Rules
from muster.core.lifecycle.state import Ending, Life, Members, Order, Seat
from muster.core.model.admission import Admission
from muster.core.placement.cluster import ClusterState, NodeCounts
from muster.core.workload.info import WorkloadInfo
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.job import MadeJob


class Roll(Struct, frozen=True):
    job: MadeJob
    record: WorkloadInfo | None
    rules: Rules  # with no roles, if the job cannot be run as written
    pods: Mapping[Seat, Pod]
    seatless: list[Pod]  # somebody has taken off the label that says which pods they are
    members: Members
    vacancies: NodeCounts
    stored: Life  # pods are made and deleted by this one alone
    life: Life
    now: float


class RollCall:
    def __init__(
        self,
        world: World,
        cluster: ClusterState,
        surveyor: Surveyor,
        order_for: Callable[[MadeJob], Order | None],
    ) -> None:
        self._world = world
        self._cluster = cluster
        self._surveyor = surveyor
        self._order_for = order_for
        self._patience = world.settings.patience()

    def take(
        self, job: MadeJob, info: WorkloadInfo | None, assumed: Admission | None, now: float
    ) -> Roll:
        try:
            rules, defect = job.rules(), ""
        except BadField as error:
            rules, defect = Rules(()), str(error)
        owned = (p for p in self._world.pods_by_job[job.metadata.uid] if p.metadata.controller)
        found = [(managed_pods.seat_of(pod), pod) for pod in owned]
        pods = {seat: pod for seat, pod in found if seat}
        seatless = [pod for seat, pod in found if seat is None and pod.live]
        vacancies = self._cluster.assumed_pods(info.gang) if info else {}
        containers = {role.name: role.container for role in rules.roles}

        def is_misplaced(seat: Seat, pod: Pod) -> bool:
            node, charged = managed_pods.planned_node(pod), bool(info and info.charged)
            return bool(node) and charged and node not in vacancies.get(seat.role, {})

        present = {
            seat: managed_pods.read_member(
                pod,
                containers.get(seat.role, ""),
                self._surveyor.silent_since(pod),
                is_misplaced(seat, pod),
                self._surveyor.failed_mounts(pod),
                seen_terminating=self._surveyor.was_seen_terminating(pod),
            )
            for seat, pod in pods.items()
        }
        for seat in (
            desired_pods.unpaid(present, assumed.counts(info.gang)) if assumed and info else ()
        ):
            present[seat] = replace(present[seat], misplaced=True)
        stored = job.life()
        if self._world.is_being_deleted(job.metadata.namespace):  # its pods go before it does
            why = reasons.namespace_deleted().text
            life = sync.fail(stored, present, why, now, Ending.TERMINATED)
        elif defect:
            life = sync.fail(stored, present, defect, now)
        else:
            order = self._order_for(job)
            life = sync.advance(stored, rules, present, order, self._patience, now)
        return Roll(job, info, rules, pods, seatless, present, vacancies, stored, life, now)
