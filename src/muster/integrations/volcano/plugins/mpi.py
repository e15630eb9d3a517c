"""`mpi`: the master is told where the workers are."""

from muster.api.podspec.builder import ALL, Draft
from muster.core.lifecycle.state import Seat
from muster.integrations.volcano.job.tasks import Roster
from muster.integrations.volcano.plugins.plugin import Plugin, Port, require_task


class Mpi(Plugin, frozen=True):
    NEEDS = ("svc", "ssh")

    master: str = "master"
    worker: str = "worker"
    port: Port = 22

    def check(self, roster: Roster) -> None:
        require_task(roster, "mpi", "master", self.master)

    def shape(self, roster: Roster, task: str, draft: Draft) -> None:
        draft.open_port("mpijob-port", self.port, ALL)

    def finish(self, roster: Roster, seat: Seat, draft: Draft) -> None:
        if seat.role == self.master and roster.task(self.worker):
            draft.set_env({"MPI_HOST": ",".join(roster.hosts(self.worker))}, ALL)
