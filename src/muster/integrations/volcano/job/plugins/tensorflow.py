"""`tensorflow`: the cluster and each pod's place in it, as `TF_CONFIG`."""

import msgspec

from muster.api.podspec.builder import MAIN, PodSpecBuilder
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.volcano.job.plugins.plugin import Plugin, Port
from muster.integrations.volcano.job.tasks import Tasks


class TensorFlow(Plugin, frozen=True):
    NEEDS = ("svc",)

    ps: str = "ps"
    worker: str = "worker"
    chief: str = "chief"
    evaluator: str = "evaluator"
    port: Port = 2222

    def edit_pod(self, tasks: Tasks, replica: ReplicaId, builder: PodSpecBuilder) -> None:
        if [task.replicas for task in tasks.tasks] == [1]:
            return
        types = {
            self.ps: "ps",
            self.worker: "worker",
            self.chief: "chief",
            self.evaluator: "evaluator",
        }
        cluster = {
            kind: [f"{host}:{tasks.port(self.port)}" for host in hosts]
            for task, kind in types.items()
            if (hosts := tasks.hosts(task))
        }
        own = {"type": types.get(replica.role, replica.role), "index": replica.rank}
        config = msgspec.json.encode({"cluster": cluster, "task": own}).decode()
        builder.set_env({"TF_CONFIG": config}, MAIN)
