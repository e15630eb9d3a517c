"""`ray`: the pods form a Ray cluster, whose head has a Service."""

from muster.api.podspec.builder import MAIN, PodSpecBuilder
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.managed.job import Dependent, Keys
from muster.integrations.volcano.job.plugins.plugin import Plugin, Port, manifest, require_task
from muster.integrations.volcano.job.tasks import PREFIX, Tasks


class Ray(Plugin, frozen=True, rename="camel"):
    NEEDS = ("svc",)

    head: str = "head"
    worker: str = "worker"
    head_container: str = "head"
    worker_container: str = "worker"
    port: Port = 6379
    dashboard_port: Port = 8265
    client_port: Port = 10001

    def check(self, tasks: Tasks) -> None:
        require_task(tasks, "ray", "head", self.head)

    def edit_template(self, tasks: Tasks, task: str, builder: PodSpecBuilder) -> None:
        if task == self.head:
            options = (
                f"--head --block --dashboard-host=0.0.0.0 --port={self.port}"
                f" --dashboard-port={self.dashboard_port}"
                f" --ray-client-server-port={self.client_port}"
            )
            _start(builder, self.head_container, options, self._ports())
        elif task == self.worker:
            address = f"{tasks.host(ReplicaId(self.head, 0))}:{self.port}"
            _start(builder, self.worker_container, f"--block --address={address}", {})

    def dependents(self, tasks: Tasks, ssh_keys: Keys) -> list[Dependent]:
        spec = {
            "selector": tasks.selector() | {f"{PREFIX}task-spec": self.head},
            "ports": [{"name": name, "port": port} for name, port in self._ports().items()],
        }
        service = manifest("v1", "Service", f"{tasks.meta.name}-head-svc", spec=spec)
        return [Dependent("services", service)]

    def _ports(self) -> dict[str, int]:
        return {
            "gcs": self.port,
            "dashboard": self.dashboard_port,
            "client-server": self.client_port,
        }


def _start(builder: PodSpecBuilder, name: str, options: str, ports: dict[str, int]) -> None:
    """Make the container of this name run `ray start`."""
    containers = []
    for each in builder.spec.get("containers") or ():
        alone = PodSpecBuilder({"containers": [each]})
        if each.get("name") == name:
            alone.spec["containers"] = [each | {"command": ["sh", "-c", f"ray start {options}"]}]
            for port in ports.items():
                alone.open_port(*port, MAIN)
        containers += alone.spec["containers"]
    builder.spec["containers"] = containers
