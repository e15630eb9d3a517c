"""Which vacancies of the running gangs other pods rule out.

A check may read every pod of the cluster, so its result is kept until something bears on it.
"""

from typing import NamedTuple

from muster.core.cache.cache import AdmittedWorkload
from muster.core.model.admission import Pin
from muster.core.placement.cluster import ClusterState
from muster.core.placement.pod_info import NodeCounts, PodInfo, by_role
from muster.core.placement.vacancies import bears_on, ruled_out


class _Checked(NamedTuple):
    vacancies: list[PodInfo]
    ruled_out: NodeCounts


class Vacancies:
    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._checked: dict[str, _Checked] = {}  # by the gang's UID

    def of(self, admitted: AdmittedWorkload) -> list[PodInfo]:
        """A starting gang's plan is new, and kube-scheduler finds a node for an unpinned pod."""
        if not admitted.started:
            return []
        pinned = {each.role for each in admitted.admission.assignments if each.pin is not Pin.NONE}
        return [pod for pod in self._cluster.assumed(admitted.gang) if pod.role in pinned]

    def check(self, admitted: AdmittedWorkload) -> NodeCounts:
        uid, vacancies = admitted.gang.uid, self.of(admitted)
        known = self._checked.get(uid)
        if not vacancies:
            self.forget(uid)
        elif known is None or by_role(known.vacancies) != by_role(vacancies):
            found = ruled_out(self._cluster.nodes, vacancies)
            self._checked[uid] = _Checked(vacancies, by_role(found))
        return self.ruled_out(uid)

    def ruled_out(self, uid: str) -> NodeCounts:
        """As of the last `check`."""
        return self._checked[uid].ruled_out if uid in self._checked else {}

    def forget(self, uid: str) -> None:
        self._checked.pop(uid, None)

    def expire(self) -> None:
        """Have those gangs checked again for which a change of pods or of nodes may matter."""
        cluster, index = self._cluster, self._cluster.nodes
        changed = cluster.take_bound_changes()
        repelling = [pod for pod in changed if pod.constraints.anti_affinity]

        def is_outdated(vacancy: PodInfo) -> bool:
            if not vacancy.constraints.depends_on_pods:
                return any(bears_on(index, pod, vacancy) for pod in repelling)
            return bool(cluster.freed.altered) or any(bears_on(index, p, vacancy) for p in changed)

        for uid, checked in list(self._checked.items()):
            if (checked.ruled_out and cluster.freed) or any(map(is_outdated, checked.vacancies)):
                self.forget(uid)
                cluster.needs_recheck[uid] = None
