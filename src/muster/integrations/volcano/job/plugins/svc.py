"""`svc`: each pod has a DNS name, and a list of the others'."""

from functools import lru_cache

from muster.api.k8s.meta import Json
from muster.api.podspec.builder import ALL, PodSpecBuilder
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.managed import fencing
from muster.integrations.managed.job import Dependent, Keys
from muster.integrations.volcano.job.plugins.plugin import Plugin, manifest, require_plain_name
from muster.integrations.volcano.job.tasks import Tasks

FOLDER = "/etc/volcano"


class Svc(Plugin, frozen=True):
    publish_not_ready_addresses: bool = False
    disable_network_policy: bool = False
    inject_hosts_env: bool = True

    def check(self, tasks: Tasks) -> None:
        require_plain_name(tasks, "svc")

    def edit_template(self, tasks: Tasks, task: str, builder: PodSpecBuilder) -> None:
        name = f"{tasks.meta.name}-svc"
        builder.default("subdomain", tasks.meta.name)
        builder.mount({"name": name, "configMap": {"name": name}}, {"mountPath": FOLDER}, ALL)

    def edit_pod(self, tasks: Tasks, replica: ReplicaId, builder: PodSpecBuilder) -> None:
        builder.default("hostname", tasks.pod_name(replica))
        if not self.inject_hosts_env:
            return
        names = tuple(task.name for task in tasks.tasks)
        builder.extend("env", _variables(f"{tasks.meta.name}-svc", names), ALL)

    def dependents(self, tasks: Tasks, ssh_keys: Keys) -> list[Dependent]:
        job, data = tasks.meta.name, dict[str, str]()
        for task in tasks.tasks:
            hosts = tasks.hosts(task.name)
            values = ("\n".join(hosts), ",".join(hosts), str(len(hosts)))
            data.update(zip(_keys(task.name), values, strict=True))
        service = {
            "clusterIP": "None",
            "selector": tasks.selector(),
            "publishNotReadyAddresses": self.publish_not_ready_addresses,
        }
        dependents = [
            Dependent("configmaps", manifest("v1", "ConfigMap", f"{job}-svc", data=data)),
            Dependent("services", manifest("v1", "Service", job, spec=service)),
        ]
        if not self.disable_network_policy:
            body = fencing.network_policy(job, tasks.selector())
            dependents.append(Dependent("networkpolicies", body))
        return dependents


@lru_cache(maxsize=8)  # each pod gets the same two variables for every task
def _variables(config_map: str, tasks: tuple[str, ...]) -> list[Json]:
    return [
        {"name": key, "valueFrom": {"configMapKeyRef": {"name": config_map, "key": key}}}
        for task in tasks
        for key in _keys(task)[1:]
    ]


def _keys(task: str) -> tuple[str, str, str]:
    name = task.replace("-", "_")
    return f"{name}.host", f"VC_{name.upper()}_HOSTS", f"VC_{name.upper()}_NUM"
