"""A task and a queue's entry, as the ClearML server gives them."""

from msgspec import Struct, field

# What an abort leaves on a running task, for its agent to act on.
STOPPING = "stopping"
# What an agent says when it is sent a signal, whoever sent it. A real abort has other words.
SIGNALLED = "user abort"
# A system tag. With it an abort stops a running task at once, and does not leave `STOPPING`. The
# server removes it when the task is queued.
DEVELOPMENT = "development"
SUCCEEDED = ("completed", "closed", "publishing", "published")


class Entry(Struct, frozen=True):
    """One enqueueing."""

    task: str
    added: str


class Execution(Struct, frozen=True):
    queue: str | None = None


class Container(Struct, frozen=True):
    image: str | None = None
    arguments: str | None = None
    setup_shell_script: str | None = None


class Task(Struct, frozen=True):
    id: str
    name: str = ""
    status: str = ""
    status_reason: str | None = None
    status_message: str | None = None
    status_changed: str | None = None
    execution: Execution = field(default_factory=Execution)
    container: Container = field(default_factory=Container)
    system_tags: tuple[str, ...] = ()
    # Not the server's: why a part could not be read. If that was its status, the status is empty.
    flaw: str = field(default="", name="muster/flaw")


SERVERS_FIELDS = ("id", "status", "status_changed", "execution.queue")  # no user can swell these
PROGRESS_FIELDS = (*SERVERS_FIELDS, "status_reason", "status_message", "system_tags")
FIELDS = (*PROGRESS_FIELDS, "name", "container")
