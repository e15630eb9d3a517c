"""Changing the admission of a running gang: moving seats that went bad, and adding more.

It keeps its flavors, and takes only what is free.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.cache.assumed import Commitments
from muster.core.cache.cache import Books, Holding, Tenure
from muster.core.model.admission import Admission, Assignment
from muster.core.model.gang import Counts
from muster.core.placement.cluster import Vacancies
from muster.core.planning.reservations import Register
from muster.core.queue.pending import WaitingRoom
from muster.core.scheduler.errors import blaming
from muster.core.scheduler.nominate import make_offer
from muster.core.scheduler.nomination import is_viable


class Mender:
    def __init__(
        self, books: Books, room: WaitingRoom, commitments: Commitments, register: Register
    ) -> None:
        self.growth_due = False  # something has been freed since `grow` last looked
        self._books = books
        self._room = room
        self._open = commitments
        self._register = register
        self._stunted: dict[str, None] = {}  # running gangs that would take more pods

    def note(self, uid: str) -> None:
        """A holding has come, changed or gone."""
        holding = self._books.holdings.get(uid)
        self._stunted.pop(uid, None)
        if not (holding and _is_mendable(holding)):
            return
        if holding.gang.count_limits is not None:
            self._books.site.shaken[uid] = None  # it may have seats to give back
        if _can_grow(holding):
            self._stunted[uid] = self._books.site.shaken[uid] = None
            self.growth_due = True

    def repair(self) -> None:
        """A running gang is made whole again before anybody else is served."""
        site = self._books.site
        for holding in self._amendable(site.shaken):
            gang = holding.gang
            with blaming(gang):
                if _is_mendable(holding) and (repaired := _repaired(self._books, holding)):
                    self._open.amend(holding, repaired)
                elif (
                    gang.resizable or site.bad_vacancies(gang) or gang.namespace in site.allowances
                ):
                    self._open.news[gang.uid] = None
        site.shaken.clear()

    def grow(self) -> None:
        """Pods above a gang's minimum get what no waiting gang can use, or has reserved."""
        if not (self.growth_due or self._register.lifted):
            return
        self.growth_due = self._register.lifted = False
        shaken = dict(self._books.site.shaken)
        for holding in sorted(self._amendable(self._stunted), key=lambda each: each.gang.rank):
            with blaming(holding.gang):
                self._grow(holding)
        self._books.site.shaken = shaken  # trying things out has shaken nothing

    def _grow(self, holding: Holding) -> None:
        if not _grown(self._books, holding):
            return  # the usual answer, which needs no look at every reservation
        with self._register.respected(*self._register.by_queue.values()):
            grown = _grown(self._books, holding)
        if grown:
            self._open.amend(holding, grown)
            self._room.filled(grown.queue)

    def stranded(self, uid: str) -> frozenset[str] | None:
        holding, site = self._books.holdings.get(uid), self._books.site
        if holding is None or uid in site.shaken or uid in self._open.granted:
            return None
        bad = frozenset(
            node for nodes in site.bad_vacancies(holding.gang).values() for node in nodes
        )
        return bad if bad or (holding.gang.resizable and _is_short(holding)) else None

    def _amendable(self, uids: Iterable[str]) -> list[Holding]:
        """One whose last admission is still being written comes up again once it has been."""
        found = (self._books.holdings.get(uid) for uid in uids if uid not in self._open.granted)
        return [holding for holding in found if holding and holding.tenure is Tenure.ADMITTED]


def _is_mendable(holding: Holding) -> bool:
    return holding.gang.resizable and not holding.set_aside


def _is_short(holding: Holding) -> bool:
    paid = holding.admission.counts(holding.gang)
    return any(paid.get(role.name, 0) < role.minimum for role in holding.gang.roles)


def _can_grow(holding: Holding) -> bool:
    paid = holding.admission.counts(holding.gang)
    return any(paid.get(role.name, 0) < holding.gang.max_count(role) for role in holding.gang.roles)


def _repaired(books: Books, holding: Holding) -> Admission | None:
    """None if it needs no repair, or cannot be made whole."""
    gang, paid = holding.gang, holding.admission.counts(holding.gang)
    size = {r.name: min(max(paid.get(r.name, 0), r.minimum), gang.max_count(r)) for r in gang.roles}
    bad = books.site.bad_vacancies(gang) or books.site.refused(gang)
    if bad or _is_short(holding):
        return _rebuild(books, holding, bad, size)
    unloved = {
        role: {node: count for node, count in nodes.items() if node in gang.avoid_nodes}
        for role, nodes in books.site.vacancies(gang).items()
    }
    if not any(unloved.values()) or not (moved := _rebuild(books, holding, unloved, size)):
        return None
    better = _on_shunned(moved, gang.avoid_nodes) < _on_shunned(
        _kept(books, holding, {}), gang.avoid_nodes
    )
    return moved if better and moved.counts(gang) == paid else None


def _grown(books: Books, holding: Holding) -> Admission | None:
    gang = holding.gang
    grown = _rebuild(books, holding, {}, {role.name: gang.max_count(role) for role in gang.roles})
    return grown if grown and grown.counts(gang) != holding.admission.counts(gang) else None


def _on_shunned(admission: Admission, avoid_nodes: frozenset[str]) -> int:
    return sum(a.nodes.get(node, 0) for a in admission.assignments for node in avoid_nodes)


def _kept(books: Books, holding: Holding, dropped: Vacancies) -> Admission:
    """The admission as its pods have really landed, less the vacancies that are dropped."""
    gang, kept = holding.gang, []
    bound, vacant = books.site.bound(gang), books.site.vacancies(gang)
    for each in holding.admission.trimmed(gang).assignments:
        gone = Counter(dropped.get(each.role))
        nodes = Counter(bound.get(each.role)) + Counter(vacant.get(each.role)) - gone
        smaller = each.scaled(each.count - gone.total())
        kept.append(replace(smaller, nodes=dict(nodes) if each.nodes else {}))
    return Admission(holding.admission.queue, tuple(kept))


def _rebuild(books: Books, holding: Holding, dropped: Vacancies, size: Counts) -> Admission | None:
    gang, kept = holding.gang, _kept(books, holding, dropped)
    have = kept.counts(gang)
    missing = tuple(
        replace(
            role,
            count=max(size[role.name] - have.get(role.name, 0), 0),
            min_count=max(role.minimum - have.get(role.name, 0), 0),
        )
        for role in gang.roles
    )
    queue, offer = books.setup.queues.get(kept.queue), None
    if queue and queue.name not in books.tree.faults:
        others = frozenset(
            (each.role, flavor)
            for each in kept.assignments
            for group in queue.groups
            for flavor in group.flavors
            if each.flavors and flavor not in each.flavors.values()
        )
        books.enter(replace(holding, admission=kept, usage=kept.usage(gang)))
        offer = make_offer(
            books, queue.without_preemption(), replace(gang, roles=missing), (), others
        )
        books.enter(holding)
    if is_viable(offer):
        added = {each.role: each for each in offer.choice.admission.assignments}
        joined = [_joined(each, added.get(each.role)) for each in kept.assignments]
        if all(joined):
            return Admission(kept.queue, tuple(filter(None, joined)))
    return None if any(role.minimum for role in missing) or not sum(have.values()) else kept


def _joined(old: Assignment, new: Assignment | None) -> Assignment | None:
    """None if the queue has since been edited so that the two are not alike."""
    if new is None or not new.count:
        return old
    if old.count and old.flavors != new.flavors:
        return None
    nodes = dict(Counter(old.nodes) + Counter(new.nodes))
    return replace(
        new, count=old.count + new.count, resources=old.resources + new.resources, nodes=nodes
    )
