"""A task and a queue's entry, as the ClearML server gives them."""

from msgspec import Struct, field

# The status message that an abort leaves on a running task, for its agent to act on.
STOPPING = "stopping"
# What an agent reports when it gets a signal from anyone. A real abort is reported differently.
SIGNALLED = "user abort"
# A system tag. With it an abort stops a running task at once, and does not leave `STOPPING`. The
# server removes it when the task is queued.
DEVELOPMENT = "development"
SUCCEEDED = ("completed", "closed", "publishing", "published")


class Entry(Struct, frozen=True):
    """One enqueueing of a task, and when it was added to the queue."""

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
    parent: str | None = None
    # Set by muster: why part of the task could not be read. If that was its status, `status` is
    # empty.
    flaw: str = field(default="", name="muster/flaw")


SERVERS_FIELDS = ("id", "status", "status_changed", "execution.queue")  # users cannot enlarge these
PROGRESS_FIELDS = (*SERVERS_FIELDS, "status_reason", "status_message", "system_tags")
FIELDS = (*PROGRESS_FIELDS, "name", "container", "parent")
