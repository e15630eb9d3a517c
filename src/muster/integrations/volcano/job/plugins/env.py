"""`env`: each pod knows its index in its task."""

from muster.api.podspec.builder import ALL, PodSpecBuilder
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.volcano.job.plugins.plugin import Plugin
from muster.integrations.volcano.job.tasks import Tasks


class Env(Plugin, frozen=True):
    def edit_pod(self, tasks: Tasks, replica: ReplicaId, builder: PodSpecBuilder) -> None:
        builder.set_env(dict.fromkeys(("VK_TASK_INDEX", "VC_TASK_INDEX"), str(replica.rank)), ALL)
