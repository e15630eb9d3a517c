"""Which of an attempt's logs the dashboard shows, and the others that it offers."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from muster.api.kueue.attempts import FirstFailure
from muster.api.logs.container_log import ContainerLog

Option = tuple[str, str]  # a value, and its label


class Wanted(Struct, frozen=True, kw_only=True):
    """Each is a preference. One that matches no log is passed over."""

    attempt: int | None = None
    pod: str = ""
    container: str = ""
    run: int | None = None


class Menus(Struct, frozen=True):
    attempts: list[Option]
    pods: list[Option]
    containers: list[Option]
    runs: list[Option]


def choose(
    logs: Sequence[ContainerLog], wanted: Wanted, first: FirstFailure | None
) -> ContainerLog:
    """Of one attempt's logs, in order. What is not asked for is chosen to show the cause."""
    preferences: list[Callable[[ContainerLog], bool]] = [
        lambda log: log.pod == wanted.pod,
        lambda log: log.container == wanted.container,
        lambda log: log.run == wanted.run,
    ]
    if first:
        preferences += [
            lambda log: log.pod == first.pod,
            lambda log: log.pod == first.pod and log.container == first.container,
            lambda log: log.pod == first.pod and log.run == first.run,
            lambda log: log.pod == first.pod and log.failed,
        ]
    last_runs = {log.id[:2]: log for log in logs}
    preferences += [
        lambda log: log is last_runs[log.id[:2]],
        lambda log: log.failed,
        lambda log: not log.init,
    ]
    for is_preferred in preferences:
        logs = list(filter(is_preferred, logs)) or logs
    return logs[0]


def menus(attempts: Iterable[int], logs: Sequence[ContainerLog], shown: ContainerLog) -> Menus:
    failed = {log.pod for log in logs if log.failed}
    of_pod = [log for log in logs if log.pod == shown.pod]
    pods = {log.pod: _label(log.pod, "failed" * (log.pod in failed)) for log in logs}
    containers = {log.container: _label(log.container, "init" * log.init) for log in of_pod}
    runs = {
        str(log.run): _label(f"Run {log.run + 1}", f"exit code {log.exit_code}" * log.failed)
        for log in of_pod
        if log.container == shown.container
    }
    numbers = [(str(number), f"Attempt {number}") for number in attempts]
    return Menus(numbers, [*pods.items()], [*containers.items()], [*runs.items()])


def _label(name: str, note: str) -> str:
    return f"{name} ({note})" if note else name
