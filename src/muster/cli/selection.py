"""`--since`, `--state` and `--mine`: which jobs a listing is about."""

import contextlib
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.meta import moment, seconds
from muster.cli.errors import CommandError
from muster.history.records import JobFilter
from muster.kube.client import Client
from muster.kube.resource import Resource
from muster.view.jobs import JobView, State

SELF_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews")
_STATES = {state.lower(): state for state in State} | {"canceled": State.CANCELLED}


def parse_since(text: str, now: float) -> datetime:
    """A duration before `now`, or a date. One with no time zone is in this machine's."""
    text = text.strip()
    with contextlib.suppress(BadField):
        return moment(max(now - parse_duration(text.lower(), "--since"), 0))
    try:
        since = datetime.fromisoformat(text.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise CommandError(
            f"--since is {text[:40]!r}; write a duration such as 12h or 7d, or a date such as"
            " 2030-01-31 or '2030-01-31 18:00'"
        ) from None
    if since.timestamp() > now:
        raise CommandError(f"--since is {text!r}, which is in the future; write an earlier date")
    return since


def parse_states(texts: Sequence[str]) -> tuple[State, ...]:
    """Each text is a state, or several with commas between."""
    words = [word for text in texts for word in text.replace(",", " ").split() or [text]]
    if unknown := [word for word in words if word.lower() not in _STATES]:
        raise CommandError(f"--state is {unknown[0][:40]!r}; write one of {', '.join(State)}")
    return tuple(dict.fromkeys(_STATES[word.lower()] for word in words))


async def own_name(client: Client) -> str:
    """The user's name as the API server knows it, which no kubeconfig need say."""
    review = msgspec.json.decode(await client.create(SELF_REVIEWS, "", {}))
    return str(review["status"]["userInfo"]["username"])


def is_wanted(job: JobView, wanted: JobFilter) -> bool:
    """Whether a live job has the user, the state and the time that the history would ask for."""
    too_old = job.finished_at and seconds(job.finished_at) < seconds(wanted.since)
    in_state = not wanted.states or job.state in wanted.states
    return wanted.user in ("", job.user) and in_state and not too_old
