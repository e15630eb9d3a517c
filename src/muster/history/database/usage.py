"""Charges, their sums by the hour and the day, and the usage that is read from both."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, select, tuple_

from muster.core.model.gpus import HOUR
from muster.history.database import dialects
from muster.history.database.schema import as_key, charges, rollups
from muster.history.records import UsageQuery
from muster.history.usage import GROUPS, Charge, Kind, Sums, cut

DAY = 24 * HOUR
WIDTHS = (DAY, HOUR)
LONGEST_CHARGE = 3650 * DAY  # so that a Workload with absurd times makes no endless rows
_Rollups = defaultdict[tuple[int, float, str, str, str], dict[str, float]]


def replace_charges(
    connection: Connection, old: Mapping[str, Sequence[Charge]], new: Mapping[str, Sequence[Charge]]
) -> None:
    """Rewrite the attempts whose charges differ. Both mappings have the same jobs' UIDs."""
    outdated, rows = [], list[dict[str, Any]]()
    for uid, fresh in new.items():
        changed = {each.attempt for each in set(old[uid]) ^ set(fresh)}
        outdated += [(uid, number) for number in changed & {each.attempt for each in old[uid]}]
        rows += (row for each in fresh if each.attempt in changed for row in _rows(uid, each))
    sums: _Rollups = defaultdict(lambda: dict.fromkeys(Kind, 0.0))
    if outdated:
        mine = charges.c.uid.in_({uid for uid, _ in outdated})  # which the index serves
        which = tuple_(charges.c.uid, charges.c.attempt).in_(outdated)
        removed = connection.execute(delete(charges).where(mine, which).returning(charges))
        _roll_up(sums, removed.mappings(), -1)
    if rows:
        connection.execute(insert(charges), rows)
        _roll_up(sums, rows, 1)
    _add_to_rollups(connection, sums)


def _rows(uid: str, charge: Charge) -> Iterator[dict[str, Any]]:
    names = {column: as_key(getattr(charge, column)) for column in GROUPS.values()}
    row = charge._asdict() | names | {"uid": uid, "day": None}
    if charge.ended_at is None:
        yield row
        return
    for day, start, end in cut(
        max(charge.began_at, charge.ended_at - LONGEST_CHARGE), charge.ended_at, DAY
    ):
        yield row | {"day": day, "began_at": start, "ended_at": end}


def _roll_up(sums: _Rollups, rows: Iterable[Mapping[Any, Any]], sign: int) -> None:
    for row in rows:
        owner = row["cluster_queue"], row["namespace"], row["user_name"]
        for width in WIDTHS if row["ended_at"] is not None else ():
            for bucket, start, end in cut(row["began_at"], row["ended_at"], width):
                sums[width, bucket, *owner][row["kind"]] += sign * row["gpus"] * (end - start)


def _add_to_rollups(connection: Connection, sums: _Rollups) -> None:
    key = [column.name for column in rollups.primary_key]
    rows = [
        dict(zip(key, values, strict=True)) | {kind.value: spent[kind] for kind in Kind}
        for values, spent in sums.items()
        if any(spent.values())
    ]
    if rows:
        adding = dialects.insert(connection, rollups)
        added = {kind.value: rollups.c[kind] + adding.excluded[kind] for kind in Kind}
        connection.execute(adding.on_conflict_do_update(index_elements=key, set_=added), rows)


def add_up(connection: Connection, query: UsageQuery, sums: Sums) -> Sums:
    """Whole days and hours come from the rollups, and only the rest from single charges."""
    widths = [width for width in WIDTHS if not sums.step or sums.step % width == 0]
    for width, start, end in _cover(sums.since, sums.until, widths):
        if width:
            _add_rollups(connection, query, sums, width, start, end)
        else:
            days = charges.c.day.in_([day for day, _, _ in cut(start, end, DAY)])
            within = charges.c.ended_at > start, charges.c.began_at < end
            for name, kind, gpus, began, ended in _charges(connection, query, days, *within):
                sums.add_period(name, kind, gpus, max(began, start), min(ended, end))
    for row in _charges(connection, query, charges.c.day.is_(None)):
        sums.add_period(*row)
    return sums


def _cover(start: float, end: float, widths: Sequence[int]) -> Iterator[tuple[int, float, float]]:
    """Split a period into runs of the widest buckets that fit. A width of 0 is what is left."""
    if start >= end:
        return
    if not widths:
        yield 0, start, end
        return
    width, narrower = widths[0], widths[1:]
    first, last = math.ceil(start / width) * width, end // width * width
    if first >= last:
        yield from _cover(start, end, narrower)
    else:
        yield from _cover(start, first, narrower)
        yield width, first, last
        yield from _cover(last, end, narrower)


def _add_rollups(
    connection: Connection, query: UsageQuery, sums: Sums, width: int, start: float, end: float
) -> None:
    at, name = rollups.c.began_at, rollups.c[GROUPS[query.by]]
    found = (
        select(func.min(at), name, *(func.sum(rollups.c[kind]) for kind in Kind))
        .where(rollups.c.width == width, at >= start, at < end, *_visible(rollups, query))
        .group_by(*([at] if sums.step else []), name)
    )
    for began, group, *spent in connection.execute(found):
        for kind, gpu_seconds in zip(Kind, spent, strict=True):
            sums.add(began, group, kind.value, gpu_seconds)


def _charges(
    connection: Connection, query: UsageQuery, *conditions: ColumnElement[bool]
) -> Iterable[Any]:
    found = select(*charges.c[GROUPS[query.by], "kind", "gpus", "began_at", "ended_at"])
    return connection.execute(found.where(*conditions, *_visible(charges, query)))


def _visible(table: Table, query: UsageQuery) -> list[ColumnElement[bool]]:
    if query.namespaces is None:
        return []
    return [table.c.namespace.in_([as_key(each) for each in query.namespaces])]
