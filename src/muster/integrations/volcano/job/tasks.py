"""A Volcano Job's tasks with their defaults filled in, and its pods' names and addresses."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.memo import per_text
from muster.api.k8s.meta import Json, Meta, Model
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.managed import fencing
from muster.integrations.volcano.job.spec import JobSpec, Task

PREFIX = "volcano.sh/"


class _Container(Model):
    env: tuple[Json, ...] | None = None
    volume_mounts: tuple[Json, ...] | None = None


class Editable(Model):
    """The parts of a pod's spec that muster adds to, beyond those that decide its placement."""

    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[Json, ...] | None = None
    hostname: str | None = None
    subdomain: str | None = None


class Tasks:
    def __init__(
        self, meta: Meta, spec: JobSpec, first_replicas: Mapping[str, int], fenced_in: int = 0
    ) -> None:
        """`first_replicas` has each task's size at submission, which is its default minimum.

        So pods that are added by scaling up are optional.
        """
        self.meta = meta
        self.spec = spec
        self.fenced_in = fenced_in  # see `JobState.fenced_in`
        self.tasks = tuple(
            task if task.name else replace(task, name=f"default{position}")
            for position, task in enumerate(spec.tasks)
        )
        self.minimums = {t.name: _minimum(t, first_replicas.get(t.name)) for t in self.tasks}
        self.minimum = spec.min_available or sum(self.minimums.values())
        self._by_name = {task.name: task for task in reversed(self.tasks)}
        self._hosts: dict[str, list[str]] = {}
        self._ports: dict[int, int] = {}

    def task(self, name: str) -> Task | None:
        return self._by_name.get(name)

    def pod_name(self, replica: ReplicaId) -> str:
        return pod_name(self.meta.name, replica)

    def selector(self) -> dict[str, str]:
        return {f"{PREFIX}job-name": self.meta.name, f"{PREFIX}job-namespace": self.meta.namespace}

    def host(self, replica: ReplicaId) -> str:
        own = editable(self.task(replica.role) or Task())
        return f"{own.hostname or self.pod_name(replica)}.{own.subdomain or self.meta.name}"

    def hosts(self, name: str) -> list[str]:
        """The DNS names of a task's pods. Those that share a hostname are listed once."""
        if name not in self._hosts:
            task = self.task(name) or Task()
            hosts = (self.host(ReplicaId(name, rank)) for rank in range(task.replicas))
            self._hosts[name] = list(dict.fromkeys(hosts))
        return self._hosts[name]

    def port(self, usual: int) -> int:
        """The port on which its pods meet. It differs from `usual` after fencing."""
        if usual not in self._ports:
            templates = [task.template for task in self.tasks]
            self._ports[usual] = fencing.moved_port(usual, self.fenced_in, templates)
        return self._ports[usual]

    def depths(self) -> dict[str, int]:
        """For each task, the length of the longest chain of tasks that it depends on."""
        needs = {task.name: task.depends_on.name if task.depends_on else () for task in self.tasks}
        depth: dict[str, int] = {}
        try:
            for name in TopologicalSorter(needs).static_order():
                depth[name] = max((depth[other] + 1 for other in needs.get(name, ())), default=0)
        except CycleError as error:
            circle = " -> ".join(reversed(error.args[1]))
            raise BadField(
                f"spec.tasks[].dependsOn goes in a circle ({circle}); remove one of those links"
            ) from None
        return depth


def pod_name(job: str, replica: ReplicaId) -> str:
    return f"{job}-{replica.role}-{replica.rank}"


def editable(task: Task) -> Editable:
    return _parse(bytes(task.template.spec))


@per_text
def _parse(spec: bytes) -> Editable:
    try:
        return msgspec.json.decode(spec, type=Editable)
    except msgspec.ValidationError as error:
        raise BadField(f"its pod template is malformed: {error}; correct that field") from None


def _minimum(task: Task, first_replicas: int | None) -> int:
    if task.min_available is not None:
        return task.min_available
    if (parts := task.partition_policy) and parts.min_partitions:
        return min(parts.min_partitions * parts.partition_size, task.replicas)
    return min(task.replicas, first_replicas or task.replicas)
