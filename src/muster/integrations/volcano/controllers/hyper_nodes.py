"""Writing in each HyperNode's status how many nodes it has, and what is wrong with it."""

from muster.api.k8s.conditions import Conditions
from muster.api.k8s.node import Node
from muster.api.k8s.patch import conditional
from muster.controller.state.manager import Manager
from muster.integrations.volcano.topology.hyper_node import HyperNode, HyperNodeStatus
from muster.integrations.volcano.topology.tree import HyperNodeTree, Survey
from muster.kube.workqueue import WorkQueue

SETTLE = 1.0  # seconds; HyperNodes and nodes come many at a time
MOST_FAULTS = 5


class HyperNodeReconciler:
    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue[str](workers=1)
        self._hyper_nodes = manager.informers.hyper_nodes
        self._nodes = manager.informers.nodes
        self._writer = manager.writer
        self._clock = manager.clock
        self._survey: Survey | None = None  # None if it is out of date
        self._enqueue_all()
        self._hyper_nodes.listen(self._hyper_node_changed)
        self._nodes.listen(self._node_changed)

    async def reconcile(self, name: str) -> None:
        if (stored := self._hyper_nodes.get("", name)) is None:
            return
        if self._survey is None:
            tree = HyperNodeTree(self._hyper_nodes.values())
            self._survey = tree.survey(node.metadata for node in self._nodes.values())
            self._enqueue_all()  # a change to one may alter any other
        conditions = Conditions(stored.status.conditions, stored.metadata.generation, self._clock())
        if faults := self._survey.faults[name][:MOST_FAULTS]:
            conditions.set("Valid", False, faults[0].reason, "\n".join(f.text for f in faults))
        else:
            conditions.set("Valid", True, "Valid", "All its members are used")
        status = HyperNodeStatus(self._survey.node_counts[name], conditions.done())
        if status != stored.status:
            await self._writer.patch(stored, conditional(stored, {"status": status}, "status"))

    def _hyper_node_changed(self, old: HyperNode | None, new: HyperNode | None) -> None:
        if not (old and new and old.spec == new.spec):
            self._survey = None
        if either := new or old:
            self.work.add_after(either.metadata.name, SETTLE)
        if new is None:
            self._enqueue_all()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if self._survey and not (old and new and old.metadata.labels == new.metadata.labels):
            self._survey = None
            self._enqueue_all()

    def _enqueue_all(self) -> None:
        for stored in self._hyper_nodes.values():
            self.work.add_after(stored.metadata.name, SETTLE)
