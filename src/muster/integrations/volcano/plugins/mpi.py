"""`mpi`: the master is told where the workers are."""

from muster.api.podspec.builder import ALL, Draft
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.volcano.job.tasks import Tasks
from muster.integrations.volcano.plugins.plugin import Plugin, Port, require_task


class Mpi(Plugin, frozen=True):
    NEEDS = ("svc", "ssh")

    master: str = "master"
    worker: str = "worker"
    port: Port = 22

    def check(self, tasks: Tasks) -> None:
        require_task(tasks, "mpi", "master", self.master)

    def shape(self, tasks: Tasks, task: str, draft: Draft) -> None:
        draft.open_port("mpijob-port", self.port, ALL)

    def finish(self, tasks: Tasks, replica: ReplicaId, draft: Draft) -> None:
        if replica.role == self.master and tasks.task(self.worker):
            draft.set_env({"MPI_HOST": ",".join(tasks.hosts(self.worker))}, ALL)
