"""One page of the jobs that match a search."""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, Struct

from muster.view.jobs import State
from muster.view.summaries import JobSummary, Row

PAGE_SIZE = 50


class Order(StrEnum):
    AGE = "age"
    NAME = "name"
    QUEUE = "queue"
    GPUS = "gpus"


_KEYS: dict[Order, Callable[[JobSummary], Any]] = {
    Order.AGE: lambda summary: -summary.created,
    Order.NAME: lambda summary: summary.row.job.name,
    Order.QUEUE: lambda summary: summary.row.charged_to,
    Order.GPUS: lambda summary: -summary.row.gpus,
}


class Search(Struct, frozen=True):
    q: str = ""  # words, all of which must be found
    state: State | None = None
    queue: str = ""
    node: str = ""
    user: str = ""
    namespace: str = ""
    array: str = ""
    preempted: bool = False
    order: Order = Order.AGE
    reverse: bool = False
    page: Annotated[int, Meta(ge=1)] = 1


class Lookup(Struct, frozen=True):
    """One job, by its UID if that is given."""

    namespace: Annotated[str, Meta(pattern=r"^[a-z0-9][-a-z0-9]*\Z")] | None = None  # None is any
    name: str = ""  # or `KIND/NAME`
    uid: str = ""

    def matches(self, row: Row) -> bool:
        job = row.job
        is_named = job.uid == self.uid if self.uid else self.name in (job.name, row.handle)
        return is_named and self.namespace in (None, job.namespace)


class Listing(Struct, frozen=True, rename="camel"):
    rows: list[Row]
    page: int
    pages: int
    first: int  # the place of the first row among the matches, from 1
    matches: int
    states: dict[State, int] | None  # how many would match with each choice of state, if known
    total: int


def find(summaries: Iterable[JobSummary], search: Search) -> Listing:
    """Ties go to the newest, so that rows keep their order from one answer to the next."""
    found = list(summaries)
    total = len(found)
    for word in search.q.casefold().split():
        found = [each for each in found if word in each.search_text]
    if search.queue:
        found = [each for each in found if each.row.charged_to == search.queue]
    if search.node:
        found = [each for each in found if search.node in each.nodes]
    for field in ("user", "namespace", "array"):
        if wanted := getattr(search, field):
            found = [each for each in found if getattr(each.row.job, field) == wanted]
    if search.preempted:
        found = [each for each in found if each.row.preemptions]
    states = Counter(each.row.job.state for each in found)
    if search.state:
        found = [each for each in found if each.row.job.state is search.state]
    found.sort(key=lambda each: (-each.created, each.row.job.name, each.row.job.uid))
    found.sort(key=_KEYS[search.order], reverse=search.reverse)
    pages = max(-(-len(found) // PAGE_SIZE), 1)
    page = min(search.page, pages)
    skipped = (page - 1) * PAGE_SIZE
    rows = [each.row for each in found[skipped : skipped + PAGE_SIZE]]
    counts = {state: states[state] for state in State}
    return Listing(rows, page, pages, skipped + 1, len(found), counts, total)
