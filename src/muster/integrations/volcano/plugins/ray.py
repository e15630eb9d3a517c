"""`ray`: the pods form a Ray cluster, whose head has a Service."""

from muster.api.podspec.builder import MAIN, Draft
from muster.core.lifecycle.state import Seat
from muster.integrations.managed.job import Fixture, Keys
from muster.integrations.volcano.job.tasks import PREFIX, Roster
from muster.integrations.volcano.plugins.plugin import Plugin, Port, manifest, require_task


class Ray(Plugin, frozen=True, rename="camel"):
    NEEDS = ("svc",)

    head: str = "head"
    worker: str = "worker"
    head_container: str = "head"
    worker_container: str = "worker"
    port: Port = 6379
    dashboard_port: Port = 8265
    client_port: Port = 10001

    def check(self, roster: Roster) -> None:
        require_task(roster, "ray", "head", self.head)

    def shape(self, roster: Roster, task: str, draft: Draft) -> None:
        if task == self.head:
            options = (
                f"--head --block --dashboard-host=0.0.0.0 --port={self.port}"
                f" --dashboard-port={self.dashboard_port}"
                f" --ray-client-server-port={self.client_port}"
            )
            _start(draft, self.head_container, options, self._ports())
        elif task == self.worker:
            address = f"{roster.host(Seat(self.head, 0))}:{self.port}"
            _start(draft, self.worker_container, f"--block --address={address}", {})

    def fixtures(self, roster: Roster, keys: Keys) -> list[Fixture]:
        spec = {
            "selector": roster.selector() | {f"{PREFIX}task-spec": self.head},
            "ports": [{"name": name, "port": port} for name, port in self._ports().items()],
        }
        service = manifest("v1", "Service", f"{roster.meta.name}-head-svc", spec=spec)
        return [Fixture("services", service)]

    def _ports(self) -> dict[str, int]:
        return {
            "gcs": self.port,
            "dashboard": self.dashboard_port,
            "client-server": self.client_port,
        }


def _start(draft: Draft, name: str, options: str, ports: dict[str, int]) -> None:
    """Make the container of this name run `ray start`."""
    containers = []
    for each in draft.spec.get("containers") or ():
        alone = Draft({"containers": [each]})
        if each.get("name") == name:
            alone.spec["containers"] = [each | {"command": ["sh", "-c", f"ray start {options}"]}]
            for port in ports.items():
                alone.open_port(*port, MAIN)
        containers += alone.spec["containers"]
    draft.spec["containers"] = containers
