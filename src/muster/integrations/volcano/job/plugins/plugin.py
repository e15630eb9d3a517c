"""The base class of the plugins, and the checks that they share."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from muster.api.errors import BadField
from muster.api.k8s.meta import Json
from muster.api.podspec.builder import PodSpecBuilder
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.managed.job import Dependent, Keys
from muster.integrations.volcano.job.tasks import Tasks

Port = Annotated[int, Meta(ge=1, le=65535)]


class Plugin(Struct, frozen=True, rename="kebab"):
    """A plugin with its arguments parsed. Each field is one flag."""

    NEEDS: ClassVar[tuple[str, ...]] = ()  # other plugins that this one turns on

    def check(self, tasks: Tasks) -> None:
        """Raises `BadField` if it cannot serve this job."""

    def idle_because(self, tasks: Tasks) -> str:
        """Why it adds nothing to this job, which runs all the same. Empty if it does add."""
        return ""

    def edit_template(self, tasks: Tasks, task: str, builder: PodSpecBuilder) -> None:
        """Add what all the pods of a task have. It must not depend on how many there are."""

    def edit_pod(self, tasks: Tasks, replica: ReplicaId, builder: PodSpecBuilder) -> None:
        """Add what depends on the pod's rank or on the job's size."""

    def dependents(self, tasks: Tasks, ssh_keys: Keys) -> list[Dependent]:
        return []


def manifest(api_version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def require_task(tasks: Tasks, plugin: str, flag: str, task: str) -> None:
    if tasks.task(task) is None:
        raise BadField(
            f"spec.plugins.{plugin} needs a task called {task[:70]!r}; name yours with"
            f" --{flag}=TASK"
        )


def require_plain_name(tasks: Tasks, plugin: str) -> None:
    if "." in tasks.meta.name:
        raise BadField(
            f"the {plugin} plugin puts the job's name into host names; choose one without dots"
        )
