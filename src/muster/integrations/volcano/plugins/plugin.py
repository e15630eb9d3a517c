"""What a plugin can do."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from muster.api.k8s.meta import BadField, Json
from muster.api.podspec.builder import Draft
from muster.core.lifecycle.state import Seat
from muster.integrations.managed.job import Fixture, Keys
from muster.integrations.volcano.job.tasks import Roster

Port = Annotated[int, Meta(ge=1, le=65535)]


class Plugin(Struct, frozen=True, rename="kebab"):
    """Its fields are its flags."""

    NEEDS: ClassVar[tuple[str, ...]] = ()

    def check(self, roster: Roster) -> None:
        """Raises `BadField` if it cannot serve this job."""

    def shape(self, roster: Roster, task: str, draft: Draft) -> None:
        """Add what all of a task's pods have, however many there are."""

    def finish(self, roster: Roster, seat: Seat, draft: Draft) -> None:
        """Add the rest, to one pod."""

    def fixtures(self, roster: Roster, keys: Keys) -> list[Fixture]:
        return []


def manifest(api_version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def require_task(roster: Roster, plugin: str, flag: str, task: str) -> None:
    if roster.task(task) is None:
        raise BadField(
            f"spec.plugins.{plugin} needs a task called {task[:70]!r}; name yours with"
            f" --{flag}=TASK"
        )


def require_plain_name(roster: Roster, plugin: str) -> None:
    if "." in roster.meta.name:
        raise BadField(
            f"the {plugin} plugin puts the job's name into host names; choose one without dots"
        )
