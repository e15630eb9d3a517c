"""Which of a job's logs make up an attempt, and their order."""

from collections.abc import Collection, Iterable

from muster.api.logs.container_log import ContainerLog


def of_attempt(logs: Collection[ContainerLog], attempt: int) -> list[ContainerLog]:
    """Its own pods, and those that it did not replace: they had succeeded, or they ran on."""
    own = [log for log in logs if log.attempt == attempt]
    if not own:
        return []
    began = min((log.started_at for log in own if log.started_at), default=0.0)
    earlier = sorted((log for log in logs if log.attempt < attempt), key=_latest_last)
    last_runs = {log.rank or log.pod_uid: log for log in earlier}
    replaced = {log.rank for log in own}
    staying = {
        log.pod_uid for who, log in last_runs.items() if who not in replaced and _stays(log, began)
    }
    return in_order(own + [log for log in earlier if log.pod_uid in staying])


def _latest_last(log: ContainerLog) -> tuple[int, bool, float, int]:
    return log.attempt, not log.init, log.started_at, log.run


def _stays(log: ContainerLog, until: float) -> bool:
    if log.ended_at is None:
        return not log.stopped
    return log.ended_at > until or (log.exit_code == 0 and not log.stopped)


def of_rank(logs: Collection[ContainerLog], rank: str) -> list[ContainerLog]:
    """By its whole name, by a number that one role alone has, or by its pod's name."""
    if named := [log for log in logs if rank.lower() in (log.rank.lower(), log.pod)]:
        return named
    numbered = [log for log in logs if (log.rank or "0").rpartition("-")[2] == rank]
    return numbered if len({log.rank for log in numbered}) == 1 else []


def in_order(logs: Iterable[ContainerLog]) -> list[ContainerLog]:
    """By rank, and within a pod as its containers were started. A container's runs are together."""
    logs = sorted(logs, key=lambda log: log.started_at)
    pods = {uid: place for place, uid in enumerate(dict.fromkeys(log.pod_uid for log in logs))}
    first_runs = dict.fromkeys(log.id[:2] for log in logs)
    containers = {key: place for place, key in enumerate(first_runs)}

    def order(log: ContainerLog) -> tuple[str, int, str, int, bool, int, int]:
        role, _, index = log.rank.rpartition("-")
        within_pod = not log.init, containers[log.id[:2]], log.run
        return role, len(index), index, pods[log.pod_uid], *within_pod

    return sorted(logs, key=order)
