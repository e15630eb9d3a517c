"""What one object needs from Kueue, Volcano or Kubeflow's operators, and muster does not provide.

Every operator keeps its pod templates somewhere else, so an object is searched whole, whatever its
kind. The same rules judge a file and a cluster.
"""

import re
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import msgspec

from muster.api.documents import Path
from muster.api.k8s.meta import Json, Object, reader
from muster.api.k8s.pod import OUR_GATES
from muster.api.kueue import constants as kueue
from muster.integrations.batch import job as batch
from muster.integrations.integration import Incumbent
from muster.integrations.interface import GenericJob
from muster.integrations.registry import ALL_KINDS, INCUMBENTS, LABELLED_PARENTS
from muster.integrations.scheduler_groups.volcano import SCHEDULER, STRANDED
from muster.integrations.volcano.integration import VOLCANO
from muster.integrations.workload.integration import KUEUE
from muster.migration.plan.incumbents import is_image_of

# Those of Kubernetes' own kinds that are pods or make them, by API version and plural.
WORKLOAD_KINDS = {
    "Pod": ("v1", "pods"),
    "ReplicationController": ("v1", "replicationcontrollers"),
    "Deployment": ("apps/v1", "deployments"),
    "ReplicaSet": ("apps/v1", "replicasets"),
    "StatefulSet": ("apps/v1", "statefulsets"),
    "DaemonSet": ("apps/v1", "daemonsets"),
    "Job": ("batch/v1", "jobs"),
    "CronJob": ("batch/v1", "cronjobs"),
}
_PARENTS = {kind for _, kind in LABELLED_PARENTS}
_DEFINED = {(kind.group(), kind.KIND): kind for kind in ALL_KINDS}
# Not every group under k8s.io is built in: Spark's is not.
_BUILT_IN = re.compile(
    r"[^.]*|(.+\.)?(admissionregistration|apiextensions|apiregistration|apiserver|authorization"
    r"|certificates|coordination|discovery|networking|node|resource|scheduling|storage)\.k8s\.io"
)
_CONFIGURATION = (f"config.{kueue.GROUP}", "Configuration")  # a file, which muster reads too
_QUEUE_LABELS = {kueue.QUEUE: KUEUE}
# Such as `schedulerName`, Spark's `batchScheduler`, and KubeRay's label `ray.io/scheduler-name`.
_SCHEDULER_FIELD = re.compile(r"scheduler[-._]?(name)?$", re.IGNORECASE)
_SCHEDULER_FLAG = re.compile(r"schedul(?:er|ing)(?:[-._]name)?[= ]([\w.-]+)")
_NOT_ABOUT_PODS = ("status", "managedFields", "matchLabels", "selector")


class Dependency(NamedTuple):
    on: Incumbent
    path: Path
    text: str


class Scope(NamedTuple):
    """The cluster in which an object is judged."""

    schedulers: frozenset[str] = frozenset()  # those of Volcano's that muster does not stand in for
    unmanaged: frozenset[type[Object]] = frozenset()


def can_depend(group: str, kind: str) -> bool:
    """Any custom kind may make pods. Muster's queues and Workloads, or a Service, do not."""
    if model := _DEFINED.get((group, kind)):
        return issubclass(model, GenericJob)
    return kind in WORKLOAD_KINDS or not _BUILT_IN.fullmatch(group)


def is_queued(body: Json, scope: Scope) -> bool:
    """Whether it is a job that muster runs."""
    model = _DEFINED.get(_group_and_kind(body))
    if not model or not issubclass(model, GenericJob) or model in scope.unmanaged:
        return False
    job = reader(model)(msgspec.json.encode(body))
    # A part keeps its label, and so may a RayJob that runs on another's cluster.
    return bool(job.queue_name() or job.queue_label())


def dependencies(body: Json, scope: Scope, *, stored: bool) -> list[Dependency]:
    """`stored` is false for a manifest, which has yet to pass through muster's webhook."""
    group, kind = _group_and_kind(body)
    if not can_depend(group, kind) or (group, kind) == _CONFIGURATION:
        return []
    if stored and (group, kind) == ("", "Pod") and _is_stranded(body):
        return [Dependency(VOLCANO, ("spec", "schedulerName"), STRANDED)]
    incumbent = next((each for each in INCUMBENTS if each.serves(group, kind)), None)
    if incumbent and (group, kind) not in _DEFINED:
        return [Dependency(incumbent, ("kind",), unserved(group, kind))]
    return list(_Search(scope, kind, is_queued(body, scope)).through(body, ()))


def _is_stranded(pod: Json) -> bool:
    """The controller has the owner of such a pod create it again, if it has an owner."""
    spec, owners = pod["spec"], pod["metadata"].get("ownerReferences", ())
    is_unbound = spec.get("schedulerName") == SCHEDULER and not spec.get("nodeName")
    return is_unbound and not any(owner.get("controller") for owner in owners)


def unserved(group: str, kind: str) -> str:
    return f"muster does not serve {kind} in {group}; see docs/compatibility.md"


class _Search(NamedTuple):
    scope: Scope
    kind: str
    queued: bool  # this part is a job that muster runs

    def through(self, value: Any, path: Path) -> Iterator[Dependency]:
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self.through(item, (*path, index))
        elif isinstance(value, dict) and not self._is_replaced_controller(value):
            inside = self._entering(value, path)
            for key, inner in value.items():
                if key not in _NOT_ABOUT_PODS:
                    yield from inside._of_field(key, inner, (*path, key))
                    yield from inside.through(inner, (*path, key))

    def _entering(self, part: Json, path: Path) -> "_Search":
        """A job that is made from a template, as by a CronJob, is queued like any other."""
        if (self.kind, path) == ("CronJob", ("spec", "jobTemplate")):
            part = part | {"apiVersion": batch.Job.API_VERSION, "kind": batch.Job.KIND}
        if path and is_queued(part, self.scope):
            return self._replace(queued=True)
        return self

    def _of_field(self, key: str, value: Any, path: Path) -> Iterator[Dependency]:
        holder = str(path[-2]) if len(path) > 1 else ""
        if key == kueue.QUEUE and self._is_on_pods(path):
            return
        if key in _QUEUE_LABELS and holder.lower().endswith("labels"):
            # No controller reads a CronJob's own labels, nor passes them on.
            if value and not self.queued and (self.kind, path[0]) != ("CronJob", "metadata"):
                yield Dependency(_QUEUE_LABELS[key], path, self._unqueued(key))
        elif key == "schedulingGates" and isinstance(value, list):
            yield from _gates(value, path, [kueue.TOPOLOGY_GATE] if self.queued else OUR_GATES)
        elif isinstance(value, str) and _SCHEDULER_FIELD.search(key):
            if value in self.scope.schedulers:
                yield self._unbound(f"{key} is {value!r}", path)
        elif key in ("command", "args", "arguments") and isinstance(value, list):
            for flag in _SCHEDULER_FLAG.finditer(" ".join(map(str, value))):
                if flag[1] in self.scope.schedulers:
                    yield self._unbound(f"its {key} name the scheduler {flag[1]!r}", path)

    def _is_on_pods(self, path: Path) -> bool:
        """Whether pods get this label, and so are queued by the pod webhook."""
        is_passed_on = self.kind in _PARENTS and path[:-1] == ("metadata", "labels")
        return (
            is_passed_on or self.kind == "Pod" or path[-4:-1] == ("template", "metadata", "labels")
        )

    def _unqueued(self, label: str) -> str:
        return (
            f"it has the label {label}, and muster queues no {self.kind}; remove the label, or make"
            " this a job"
        )

    def _unbound(self, cause: str, path: Path) -> Dependency:
        remedy = f"name the scheduler {SCHEDULER}, which muster stands in for, or none"
        return Dependency(VOLCANO, path, f"nothing would bind its pods, since {cause}; {remedy}")

    def _is_replaced_controller(self, container: Json) -> bool:
        """Volcano's own containers name its scheduler too."""
        image = container.get("image")
        replaced = (each for each in INCUMBENTS if self.scope.unmanaged.isdisjoint(each.kinds))
        return isinstance(image, str) and any(is_image_of(each.images, image) for each in replaced)


def _gates(gates: list[Any], path: Path, opened: Container[str]) -> Iterator[Dependency]:
    for index, gate in enumerate(gates):
        name = str(gate.get("name")) if isinstance(gate, dict) else ""
        for incumbent in (KUEUE, VOLCANO):
            if incumbent.has(name.partition("/")[0]) and name not in opened:
                text = f"nothing would take the scheduling gate {name} off its pods; remove it"
                yield Dependency(incumbent, (*path, index), text)


def _group_and_kind(body: Json) -> tuple[str, str]:
    return str(body.get("apiVersion")).rpartition("/")[0], str(body.get("kind"))
