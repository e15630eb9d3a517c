"""Reading a log of nodes that failed and came back."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec

from muster.api.errors import BadField

DAY = 86400


class _Event(msgspec.Struct):
    node_id: str
    event_time: Annotated[float, msgspec.Meta(ge=0, le=3650)]  # in days
    event_type: Literal["fault_start", "fault_end"]


class Outage(NamedTuple):
    at: float
    node: str
    change: int  # +1 as a fault starts, and -1 as it ends


def read_faults(data: bytes, source: str, nodes: Sequence[str]) -> list[Outage]:
    """Returns the outages in order of time.

    Each node name that the cluster lacks is mapped to one of its nodes that the log does not name.
    When those run out, the remaining faults are dropped.
    """
    try:
        events = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=list[_Event])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        shape = 'a JSON list of {"node_id", "event_time", "event_type"}'
        raise BadField(f"{source}: {error}; write {shape}") from None
    named, known = {event.node_id for event in events}, set(nodes)
    # By name and not by first fault, which would pick the nodes that fail most often.
    ours = dict(zip(sorted(named - known), (n for n in nodes if n not in named), strict=False))
    ours |= {name: name for name in nodes}
    outages = (
        Outage(each.event_time * DAY, ours[each.node_id], 1 if "start" in each.event_type else -1)
        for each in events
        if each.node_id in ours
    )
    return sorted(outages, key=lambda outage: outage.at)
