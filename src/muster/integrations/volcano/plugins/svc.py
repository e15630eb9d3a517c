"""`svc`: each pod has a DNS name, and a list of the others'."""

from functools import lru_cache

from muster.api.k8s.meta import Json
from muster.api.podspec.builder import ALL, Draft
from muster.core.lifecycle.state import Seat
from muster.integrations.managed import fencing
from muster.integrations.managed.job import Fixture, Keys
from muster.integrations.volcano.job.tasks import Roster
from muster.integrations.volcano.plugins.plugin import Plugin, manifest, require_plain_name

FOLDER = "/etc/volcano"


class Svc(Plugin, frozen=True):
    publish_not_ready_addresses: bool = False
    disable_network_policy: bool = False
    inject_hosts_env: bool = True

    def check(self, roster: Roster) -> None:
        require_plain_name(roster, "svc")

    def shape(self, roster: Roster, task: str, draft: Draft) -> None:
        name = f"{roster.meta.name}-svc"
        draft.default("subdomain", roster.meta.name)
        draft.mount({"name": name, "configMap": {"name": name}}, {"mountPath": FOLDER}, ALL)

    def finish(self, roster: Roster, seat: Seat, draft: Draft) -> None:
        draft.default("hostname", roster.pod_name(seat))
        if not self.inject_hosts_env:
            return
        tasks = tuple(task.name for task in roster.tasks)
        draft.extend("env", _variables(f"{roster.meta.name}-svc", tasks), ALL)

    def fixtures(self, roster: Roster, keys: Keys) -> list[Fixture]:
        job, data = roster.meta.name, dict[str, str]()
        for task in roster.tasks:
            hosts = roster.hosts(task.name)
            values = ("\n".join(hosts), ",".join(hosts), str(len(hosts)))
            data.update(zip(_keys(task.name), values, strict=True))
        service = {
            "clusterIP": "None",
            "selector": roster.selector(),
            "publishNotReadyAddresses": self.publish_not_ready_addresses,
        }
        fixtures = [
            Fixture("configmaps", manifest("v1", "ConfigMap", f"{job}-svc", data=data)),
            Fixture("services", manifest("v1", "Service", job, spec=service)),
        ]
        if not self.disable_network_policy:
            body = fencing.network_policy(job, roster.selector())
            fixtures.append(Fixture("networkpolicies", body))
        return fixtures


@lru_cache(maxsize=8)  # every pod has two for every task
def _variables(config_map: str, tasks: tuple[str, ...]) -> list[Json]:
    return [
        {"name": key, "valueFrom": {"configMapKeyRef": {"name": config_map, "key": key}}}
        for task in tasks
        for key in _keys(task)[1:]
    ]


def _keys(task: str) -> tuple[str, str, str]:
    name = task.replace("-", "_")
    return f"{name}.host", f"VC_{name.upper()}_HOSTS", f"VC_{name.upper()}_NUM"
