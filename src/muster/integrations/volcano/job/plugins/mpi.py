"""`mpi`: the master is told where the workers are."""

from muster.api.podspec.builder import ALL, PodSpecBuilder
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.volcano.job.plugins.plugin import Plugin, Port, require_task
from muster.integrations.volcano.job.tasks import Tasks


class Mpi(Plugin, frozen=True):
    NEEDS = ("svc", "ssh")

    master: str = "master"
    worker: str = "worker"
    port: Port = 22

    def check(self, tasks: Tasks) -> None:
        require_task(tasks, "mpi", "master", self.master)

    def edit_template(self, tasks: Tasks, task: str, builder: PodSpecBuilder) -> None:
        builder.open_port("mpijob-port", self.port, ALL)

    def edit_pod(self, tasks: Tasks, replica: ReplicaId, builder: PodSpecBuilder) -> None:
        if replica.role == self.master and tasks.task(self.worker):
            builder.set_env({"MPI_HOST": ",".join(tasks.hosts(self.worker))}, ALL)
