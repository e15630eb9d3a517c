"""`pytorch`: the variables from which `torch.distributed` forms its group."""

from typing import Annotated

from msgspec import Meta

from muster.api.k8s.meta import Json
from muster.api.podspec.builder import MAIN, PodSpecBuilder
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.managed import name_wait
from muster.integrations.volcano.job.plugins.plugin import Plugin, Port
from muster.integrations.volcano.job.tasks import Tasks

_WAITER = "wait-for-master"
_NOBODY = 65534
# Its arguments are the host, the port and the seconds to wait. An image may have nc, or bash.
_WAIT = """\
left=$3
until nc -z "$1" "$2" 2>/dev/null || (: >"/dev/tcp/$1/$2") 2>/dev/null; do
    if [ "$left" -le 0 ]; then echo "$1:$2 did not answer within $3 seconds" >&2; exit 1; fi
    sleep 1
    left=$((left - 1))
done
"""


class PyTorch(Plugin, frozen=True):
    NEEDS = ("svc",)

    master: str = "master"
    worker: str = "worker"
    port: Port = 23456
    wait_master_enabled: bool = False
    wait_master_timeout: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 300
    wait_master_image: str = "busybox:1.36.1"

    def idle_because(self, tasks: Tasks) -> str:
        return "" if tasks.task(self.master) else f"no task is called {self.master[:70]!r}"

    def edit_template(self, tasks: Tasks, task: str, builder: PodSpecBuilder) -> None:
        if self.idle_because(tasks):
            return
        builder.open_port("pytorchjob-port", self.port, MAIN)
        if self.wait_master_enabled and task == self.worker:
            port = tasks.port(self.port)
            arguments = [self._address(tasks), str(port), str(self.wait_master_timeout)]
            waiter = {
                "name": _WAITER,
                "image": self.wait_master_image,
                "command": ["sh", "-c", _WAIT, _WAITER, *arguments],
            }
            builder.add("initContainers", waiter)

    def edit_pod(self, tasks: Tasks, replica: ReplicaId, builder: PodSpecBuilder) -> None:
        if self.idle_because(tasks):
            return
        sizes = {task.name: task.replicas for task in tasks.tasks}
        first_ranks = {self.worker: sizes[self.master], self.master: 0}
        variables = {
            "MASTER_ADDR": self._address(tasks),
            "MASTER_PORT": str(tasks.port(self.port)),
            "WORLD_SIZE": str(sum(sizes.get(task, 0) for task in first_ranks)),
        }
        if replica.role in first_ranks:
            variables["RANK"] = str(first_ranks[replica.role] + replica.rank)
        builder.set_env(variables, MAIN)
        if self.wait_master_enabled and replica.role == self.worker:
            fields = _waiter_fields(builder.spec)
            builder.spec["initContainers"] = [
                fields | each if each.get("name") == _WAITER else each
                for each in builder.spec["initContainers"]
            ]

    def _address(self, tasks: Tasks) -> str:
        return tasks.host(ReplicaId(self.master, 0))


def _waiter_fields(spec: Json) -> Json:
    """Those of the first container. But its own image would run as root, so it may need a user."""
    fields = name_wait.admitted_like(next(iter(spec.get("containers") or ()), {}))
    of_pod, own = (each.get("securityContext") or {} for each in (spec, fields))
    if not (isinstance(of_pod, dict) and isinstance(own, dict)):
        return fields  # the API server says what is wrong
    if (both := of_pod | own).get("runAsNonRoot") and "runAsUser" not in both:
        fields["securityContext"] = own | {"runAsUser": _NOBODY}
    return fields
