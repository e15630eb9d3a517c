"""Reading a ClearML server's replies, most of whose content is written by users.

Each function raises only `Malformed`. Whatever the reply held, the result has a bounded size for
each task.
"""

import base64
import contextlib
import re
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from muster import nesting
from muster.integrations.clearml import docker
from muster.integrations.clearml.task import Container, Entry, Execution, Task

LONGEST_TEXT = 1000
LONGEST_IMAGE = 1000
LONGEST_SCRIPT = 100_000  # bytes; Linux allows a variable 128 KiB
MOST_TAGS = 100
# The limit on a reply's commas, quotes and brackets, each of which costs memory to decode. One
# entry of a queue has 11.
MOST_MARKS = 1_200_000
_ID = re.compile(r"(?=.{1,63}\Z)[A-Za-z0-9]+(-[A-Za-z0-9]+)*")  # it goes in a label as it is
_T = TypeVar("_T")


class Malformed(ValueError):
    pass


class _Meta(Struct):
    result_subcode: int = 0
    result_msg: str = ""


class _Envelope(Struct):
    meta: _Meta
    data: Raw = Raw(b"{}")


class Reply(Struct, frozen=True):
    subcode: int
    message: str
    data: bytes


class _Named(Struct):
    id: str
    name: str = ""


class _Queues(Struct):
    queues: list[_Named]


class _Entries(Struct):
    entries: list[Raw] = []


class _Queue(Struct):
    queue: _Entries


class _Tasks(Struct):
    tasks: list[Raw]


class _Runtime(Struct):
    runtime: dict[str, Raw] | None = None


class _Login(Struct):
    token: str


class _Identity(Struct, frozen=True):
    role: str = ""


class _Claims(Struct):
    identity: _Identity = _Identity()
    api_version: object = ""  # of any type, so that it cannot hide the role


def read_reply(text: bytes) -> Reply:
    if sum(map(text.count, b',"[{')) > MOST_MARKS:
        raise Malformed("it has too many parts")
    whole = _decode(nesting.truncate(text), _Envelope)
    return Reply(whole.meta.result_subcode, whole.meta.result_msg[:LONGEST_TEXT], bytes(whole.data))


def read_token(data: bytes) -> str:
    if not re.fullmatch(r"[!-~]{1,8000}", token := _decode(data, _Login).token):
        raise Malformed("its token cannot go in a header")
    return token


def role_in(token: str) -> str:
    """The ClearML role of the user that a token belongs to. Empty if the token does not say."""
    return _claims(token).identity.role


def api_version_in(token: str) -> tuple[int, int] | None:
    """The newest version of the API that the token's server has. None if the token does not say."""
    found = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", str(_claims(token).api_version))
    return (int(found[1]), int(found[2])) if found else None


def _claims(token: str) -> _Claims:
    with contextlib.suppress(ValueError, IndexError):
        claims = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        return _decode(nesting.truncate(claims), _Claims)
    return _Claims()


def read_new_queue(data: bytes) -> str:
    return _checked(_decode(data, _Named).id)


def find_queue(data: bytes, name: str) -> str:
    """The id of the queue with this name. Empty if there is none."""
    return next((_checked(q.id) for q in _decode(data, _Queues).queues if q.name == name), "")


def read_entries(data: bytes) -> tuple[list[Entry], int]:
    """A queue's entries, and how many more were left out as malformed."""
    listed, entries = _decode(data, _Queue).queue.entries, []
    for each in listed:
        with contextlib.suppress(Malformed):
            entry = _decode(each, Entry)
            if _ID.fullmatch(entry.task) and len(entry.added) <= 100:
                entries.append(entry)
    return entries, len(listed) - len(entries)


def read_tasks(data: bytes) -> list[Task]:
    return [_within_limits(_read_task(each)) for each in _decode(data, _Tasks).tasks]


def read_runtime(data: bytes) -> dict[str, Raw]:
    """The runtime properties of the one task that was asked for, undecoded."""
    tasks = _decode(data, _Tasks).tasks
    return (_decode(tasks[0], _Runtime).runtime if tasks else None) or {}


def _read_task(body: Raw) -> Task:
    """Decode a task. A malformed one keeps its valid fields, and gets a `flaw`."""
    with contextlib.suppress(Malformed):
        return _decode(body, Task)
    parts = _decode(body, dict[str, Raw])
    valid, flaw = {"id": parts.get("id", Raw(b"null"))}, ""
    for name in Task.__struct_fields__:
        if name in parts and bytes(parts[name]) != b"null":
            try:
                _decode(msgspec.json.encode({**valid, name: parts[name]}), Task)
                valid[name] = parts[name]
            except Malformed as error:
                flaw = f"its {name} is malformed ({error}); correct that field"
    return replace(_decode(msgspec.json.encode(valid), Task), flaw=flaw)


def _within_limits(task: Task) -> Task:
    def cut(text: str | None) -> str | None:
        return text and text[:LONGEST_TEXT]

    flaw, tags = task.flaw or _excess(task.container), task.system_tags
    if len(tags) > MOST_TAGS or any(len(tag) > LONGEST_TEXT for tag in tags):
        flaw, tags = "its system tags are too many or too long; remove some", ()
    return Task(
        _checked(task.id),
        task.name[:LONGEST_TEXT],
        task.status[:LONGEST_TEXT],
        cut(task.status_reason),
        cut(task.status_message),
        cut(task.status_changed),
        Execution(cut(task.execution.queue)),
        Container() if flaw else task.container,
        tags,
        cut(task.parent),
        flaw[:LONGEST_TEXT],
    )


def _excess(container: Container) -> str:
    texts = (container.image, container.arguments, container.setup_shell_script)
    image, arguments, script = (text or "" for text in texts)
    name, _, inline = image.strip().partition(" ")
    if len(name) > LONGEST_IMAGE:
        return f"its image's name is over {LONGEST_IMAGE} characters; correct it"
    if len(image) - len(name) + len(arguments) > docker.LONGEST:
        return docker.TOO_LONG
    if len(script.encode()) > LONGEST_SCRIPT:
        return f"its setup script is over {LONGEST_SCRIPT} bytes; have it fetch the rest"
    if "\0" in name + inline + arguments + script:
        return "its image, docker arguments or setup script has a NUL character; remove it"
    return ""


def _checked(identifier: str) -> str:
    if not _ID.fullmatch(identifier):
        raise Malformed(f"{identifier[:80]!r} is not an id")
    return identifier


def _decode(text: bytes | Raw, into: type[_T]) -> _T:
    try:
        return msgspec.json.decode(text, type=into)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Malformed(str(error)[:200]) from None
