"""The annotations of arrays and dependencies, and Slurm's syntax for an array's indexes."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Meta
from muster.api.kueue.constants import whole_number
from muster.api.limits import MOST_DEPENDENCIES, MOST_MEMBERS, require_at_most
from muster.core.sweeps.model import Dependency, Member

_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?")
_DEPENDENCY = re.compile(r"(?:([-\w./]{1,300})=)?([-\w.]{1,63})", re.ASCII)
_LISTS = {keys.AFTER_OK: True, keys.AFTER_ANY: False}  # and whether the dependency must succeed


class Indexes(NamedTuple):
    values: list[int]  # in order, and each once
    limit: int | None


def parse_indexes(text: str, field: str) -> Indexes:
    """Lists, ranges and steps, and after `%` how many run at once: `1,4,10-20:2%3`."""
    wrong = f"{field} is {text[:40]!r}"
    spans, percent, limit = "".join(text.split()).removeprefix("[").removesuffix("]").partition("%")
    if percent and not (re.fullmatch("[0-9]{1,9}", limit) and int(limit)):
        raise BadField(f"{wrong}; after % write how many may run at once, as in 0-19%6")
    values = set[int]()
    for span in map(_SPAN.fullmatch, spans.split(",")):
        if span is None:
            raise BadField(f"{wrong}; write indexes such as 0-19, 1,4,7 or 0-100:10")
        first, last, step = int(span[1]), int(span[2] or span[1]), int(span[3] or 1)
        if last < first or not step:
            raise BadField(f"{wrong}; a range goes upwards, in steps of at least 1")
        values.update(range(first, last + 1, step)[: MOST_MEMBERS + 1])
        if len(values) > MOST_MEMBERS:
            raise BadField(f"{wrong}; an array may have {MOST_MEMBERS} jobs, so split it")
    return Indexes(sorted(values), int(limit) if percent else None)


def read_member(meta: Meta) -> Member | None:
    """Of a job or its Workload. Raises `BadField`."""
    annotations, name = meta.annotations, meta.labels.get(keys.ARRAY, "")
    index = whole_number(annotations, keys.ARRAY_INDEX, "annotation", least=0)
    size = whole_number(annotations, keys.ARRAY_SIZE, "annotation")
    limit = whole_number(annotations, keys.ARRAY_LIMIT, "annotation")
    if array := annotations.get(keys.ARRAY_ID) or name:
        return Member(array, name or array, index or 0, size or 0, limit)
    if limit:
        raise BadField(f"the annotation {keys.ARRAY_LIMIT} needs the label {keys.ARRAY}; add it")
    return None


def member_of(meta: Meta) -> Member | None:
    """Like `read_member`, for those who leave it to the job's Workload to report a mistake."""
    if keys.ARRAY in meta.labels or keys.ARRAY_ID in meta.annotations:
        with contextlib.suppress(BadField):
            return read_member(meta)
    return None


def write_member(member: Member) -> dict[str, str]:
    numbers = {keys.ARRAY_SIZE: member.size, keys.ARRAY_LIMIT: member.limit}
    given = {key: str(number) for key, number in numbers.items() if number}
    return {keys.ARRAY_ID: member.array, keys.ARRAY_INDEX: str(member.index)} | given


def read_dependencies(annotations: Mapping[str, str]) -> tuple[Dependency, ...]:
    """Raises `BadField`."""
    found = []
    for key, must_succeed in _LISTS.items():
        entries = annotations.get(key, "").replace(",", " ").split()
        require_at_most(MOST_DEPENDENCIES, len(entries), f"the annotation {key} names", "jobs")
        for entry in entries:
            if not (match := _DEPENDENCY.fullmatch(entry)):
                raise BadField(
                    f"the annotation {key} has {entry[:40]!r}; write NAME=UID for each job, with"
                    " commas between them"
                )
            found.append(Dependency(match[2], match[1] or match[2], must_succeed))
    return tuple(found)


def write_dependencies(dependencies: Iterable[Dependency]) -> dict[str, str]:
    unique = dict.fromkeys(dependencies)
    lists = {
        key: ",".join(f"{each.name}={each.target}" for each in unique if each.must_succeed == ok)
        for key, ok in _LISTS.items()
    }
    return {key: text for key, text in lists.items() if text}
