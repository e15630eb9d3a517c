"""A job's attempts, in words."""

from collections.abc import Iterator, Sequence

from muster.api.k8s.meta import seconds
from muster.api.kueue.attempts import Attempt
from muster.api.kueue.queue_names import queue_title
from muster.view.phrases import span, times


def describe_attempts(attempts: Sequence[Attempt], now: float) -> Iterator[str]:
    """Oldest first. A job's only attempt is left out for as long as nothing has happened to it."""
    if not attempts or (attempts[-1].number == 1 and not attempts[-1].cause):
        return
    if (last := attempts[-1].number) > 1:
        shown = "" if attempts[0].number == 1 else f"; from attempt {attempts[0].number} on:"
        yield f"started {times(last)}{shown}"
    yield from (describe_attempt(each, now) for each in attempts)


def describe_attempt(attempt: Attempt, now: float) -> str:
    lasted = span(attempt.seconds(now))
    if attempt.cause is None:
        return f"attempt {attempt.number} began {lasted} ago"
    after = f" after {lasted}" if attempt.admitted_at else ""
    stopped = seconds(attempt.stopped_at or attempt.ended_at)
    when = f", {span(now - stopped)} ago" if stopped else ""
    text = f"attempt {attempt.number}: {attempt.cause.words}{_preemptor(attempt)}{after}{when}"
    first = attempt.first_failure
    where = f" (on {first.node})" if first and first.node and first.cause is attempt.cause else ""
    return f"{text}: {attempt.reason}{where}" if attempt.reason else text


def _preemptor(attempt: Attempt) -> str:
    if (by := attempt.preemptor) is None:
        return ""
    queue = f" in {queue_title(by.queue)}" if by.queue else ""
    return f" by {by.job or 'a job of another namespace'}{queue}"
