"""The views that the pages ask for. A job is worked out again only when it has changed."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.api.kueue.workload import Workload
from muster.integrations.interface import GenericJob
from muster.integrations.registry import JOB_KINDS
from muster.integrations.volcano.queue import Queue
from muster.view.job_detail import Dossier, view_dossier
from muster.view.jobs import State
from muster.view.nodes import Load, NodeView, load_of, view_nodes
from muster.view.queue_order import Line, Routes, lines_of, routes_of
from muster.view.queues import without_controller
from muster.view.summaries import Entry, entry_of
from muster.view.timeline import Timeline, view_timeline
from muster.view.usage import QueueUse, view_usage
from muster.view.visibility import Sight
from muster.web.cluster_cache import Mirror


class Overview(Struct, frozen=True, rename="camel"):
    states: Mapping[State, int]
    queues: list[QueueUse]
    nodes: list[NodeView] | None  # None if they are hidden
    all_pods: bool  # if not, what looks free may be another's
    timeline: Timeline


class Board:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._jobs: dict[str, GenericJob] = {}
        self._workloads = mirror[Workload].index(lambda workload: workload.job_uid)
        self._pods = mirror[Pod].index(lambda pod: pod.job_uid)
        self._loads: dict[str, Load] = {}
        self._entries: dict[str, Entry] = {}
        self._stale: set[str] = set()
        self._basis: tuple[Routes, bool, bool] | None = None  # what every entry depends on
        self._lines: dict[str, Line] | None = None
        for kind in JOB_KINDS:
            mirror[kind].listen(self._on_job)
        mirror[Workload].listen(self._on_workload)
        mirror[Pod].listen(self._on_pod)

    def entries(self) -> Mapping[str, Entry]:
        routes = routes_of(self._mirror[LocalQueue].values())
        blind, absent = self._mirror.sight(Workload).blind, self._mirror.no_controller
        if self._basis != (routes, blind, absent):
            self._basis, self._lines = (routes, blind, absent), None
            self._stale.update(self._jobs)
        while self._stale:
            uid = self._stale.pop()
            job, workload = self._jobs.get(uid), self._workloads.first(uid)
            if job and (workload or job.queue_name()):
                entry = entry_of(job, workload, self._pods[uid], routes, no_controller=absent)
                self._entries[uid] = _without_guess(entry) if blind else entry
            else:
                self._entries.pop(uid, None)
        return self._entries

    def queue_names(self) -> list[str]:
        """Those that jobs name count only if no queue can be seen, since a job may misspell one."""
        names = {use.name for use in self._usage((), 0)}
        return sorted(names or {each.row.charged_to for each in self.entries().values()})

    def overview(self, now: float) -> Overview:
        mirror, entries = self._mirror, self.entries()
        nodes = view_nodes(mirror[Node].values(), self._loads.values(), entries)
        return Overview(
            Counter(entry.row.job.state for entry in entries.values()),
            self._usage(entries.values(), now),
            None if mirror.sight(Node).blind else nodes,
            mirror.sight(Pod) is Sight.WHOLE,
            view_timeline(entries.values()),
        )

    def dossier(self, uid: str, now: float) -> Dossier | None:
        if (entry := self.entries().get(uid)) is None:
            return None
        workload = self._workloads.first(uid)
        line = self._line(workload) if workload and entry.row.job.state is State.WAITING else None
        return view_dossier(entry.row, self._jobs[uid], workload, self._pods[uid], line, now)

    def pods(self, uid: str) -> Collection[Pod]:
        return self._pods[uid] if uid in self.entries() else ()

    def _usage(self, entries: Iterable[Entry], now: float) -> list[QueueUse]:
        mirror = self._mirror
        queues = mirror[ClusterQueue].values(), mirror[LocalQueue].values(), mirror[Queue].values()
        uses = view_usage(*queues, entries, now)
        if mirror.no_controller:
            return [replace(use, reason=without_controller(use.reason)) for use in uses]
        return uses

    def _line(self, workload: Workload) -> Line | None:
        if self._lines is None:
            mirror = self._mirror
            workloads, whole = mirror[Workload].values(), mirror.sight(Workload) is Sight.WHOLE
            self._lines = lines_of(workloads, mirror[LocalQueue].values(), whole=whole)
        return self._lines.get(workload.metadata.uid)

    def _on_job(self, old: GenericJob | None, new: GenericJob | None) -> None:
        if new:
            self._jobs[new.metadata.uid] = new
            self._stale.add(new.metadata.uid)
        elif old:
            del self._jobs[old.metadata.uid]
            self._entries.pop(old.metadata.uid, None)
            self._stale.discard(old.metadata.uid)

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        self._lines = None
        self._touch(old, new)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        self._touch(old, new)
        if old:
            self._loads.pop(old.metadata.uid, None)
        if new and (load := load_of(new)):
            self._loads[new.metadata.uid] = load

    def _touch(self, *versions: Workload | Pod | None) -> None:
        owners = (each.job_uid for each in versions if each)
        self._stale.update(uid for uid in owners if uid and uid in self._jobs)


def _without_guess(entry: Entry) -> Entry:
    """A Workload that cannot be seen is no sign that the controller has yet to make it."""
    if not entry.row.job.unseen:
        return entry
    job = replace(entry.row.job, wait=None, reason="the reason is in its Workload, which is hidden")
    return replace(entry, row=replace(entry.row, job=job))
