"""Planning for pods of one role that affinity terms tell apart by their rank."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count, islice
from typing import NamedTuple

from msgspec.structs import replace

from muster.core.model.admission import Assignment
from muster.core.model.constraints import Labels, PodTerm
from muster.core.model.gang import Gang, Role
from muster.core.model.ranks import ByRank, RankLabel
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo

# For one gang. Every part's terms are matched against every other part.
MOST_PARTS, MOST_TERMS = 256, 1024
MOST_MATCHES = 100_000  # of a rank against a term

Ranks = frozenset[int | None]


class Part(NamedTuple):
    """Some pods of a role, which no term tells apart."""

    pods: PodInfo
    ranks: Sequence[int]


def with_labels(role: Role, labels: Labels, rank_labels: tuple[RankLabel, ...]) -> Role:
    """The role, with the labels that its pods will have beside those of their template."""
    labels = {**role.labels, **labels}
    rules, keys = role.constraints.for_pod(labels), {label.key for label in rank_labels}

    def is_common(term: PodTerm) -> bool:
        return keys.isdisjoint(term.label_keys)

    if all(map(is_common, rules.pod_terms())):
        return replace(role, labels=labels, constraints=rules, by_rank=ByRank(rank_labels))
    common = replace(
        rules,
        affinity=tuple(filter(is_common, rules.affinity)),
        anti_affinity=tuple(filter(is_common, rules.anti_affinity)),
        spread=tuple(each for each in rules.spread if is_common(each.term)),
        preferred_pods=tuple(each for each in rules.preferred_pods if is_common(each[0])),
    )
    return replace(role, labels=labels, constraints=common, by_rank=ByRank(rank_labels, rules))


def at_rank(pods: PodInfo, by_rank: ByRank, rank: int) -> PodInfo:
    """The pods, with the labels and the terms that this rank has."""
    labels, rules = {**pods.labels, **by_rank.labels_of(rank)}, pods.constraints
    if by_rank.terms:
        own = by_rank.terms.for_pod(labels)
        rules = replace(rules, affinity=own.affinity, anti_affinity=own.anti_affinity)
        rules = replace(rules, spread=own.spread, preferred_pods=own.preferred_pods)
    return replace(pods, labels=labels, constraints=rules)


def on_their_nodes(
    gang: Gang,
    role: Role,
    assignment: Assignment,
    nodes: Mapping[str, int],
    bound: Iterable[PodInfo],
) -> Iterator[PodInfo]:
    """Assumed pods for these nodes, each with a rank that was planned there and is not bound."""
    planned: dict[str, list[int]] = {}
    taken = _ranks_of(role, bound) if assignment.ranks else frozenset()
    for rank, node in assignment.ranks.items():
        if rank not in taken:
            planned.setdefault(node, []).append(rank)
    for node, pods in nodes.items():
        here = planned.get(node, [])[:pods]
        for rank in here:
            yield at_rank(PodInfo.for_role(gang, role, assignment, node, 1), role.by_rank, rank)
        if pods > len(here):
            yield PodInfo.for_role(gang, role, assignment, node, pods - len(here))


def terms_on_ranks(index: NodeIndex, gang: Gang) -> frozenset[PodTerm]:
    """The gang's own terms, and others' anti-affinity to it, that read one of its rank labels."""
    keys = {label.key for role in gang.roles for label in role.by_rank.labels}
    if not keys:
        return frozenset()
    terms = [term for role in gang.roles for term in role.all_constraints.pod_terms()]
    if not keys.isdisjoint(index.anti_affinity_keys):
        theirs = {t for pod in index.pods_with_anti_affinity for t in pod.constraints.anti_affinity}
        terms += (
            term
            for term in theirs
            if (term.namespace_selector or gang.namespace in term.namespaces)
            and any(term.selector.could_match(role.labels) for role in gang.roles)
        )
    return frozenset(term for term in terms if not keys.isdisjoint(term.label_keys))


def taken_by(gang: Gang, pods: Sequence[PodInfo]) -> dict[str, Ranks]:
    """The ranks that need no node: those of these pods, and those that have ended."""
    return {r.name: _ranks_of(r, pods).union(r.ranks.ended if r.ranks else ()) for r in gang.roles}


def split(
    gang: Gang, roles: Sequence[PodInfo], taken: Mapping[str, Ranks], terms: frozenset[PodTerm]
) -> list[Part] | None:
    """The lowest ranks of each role that are not `taken`, grouped as the terms see them.

    None if there is too much to tell apart.
    """
    if sum(pods.count for pods in roles) * len(terms) > MOST_MATCHES:
        return None
    by_name, parts, own_terms = {role.name: role for role in gang.roles}, [], 0
    for pods in roles:
        role = by_name[pods.role]
        labels = frozenset(role.labels.items())
        for alike in _alike_ranks(labels, role.by_rank, pods.count, taken[role.name], terms):
            parts.append(Part(at_rank(pods.on("", len(alike)), role.by_rank, alike[0]), alike))
            own_terms += len(list(role.all_constraints.pod_terms()))
            if len(parts) > MOST_PARTS or own_terms > MOST_TERMS:
                return None
    return parts


def _ranks_of(role: Role, pods: Iterable[PodInfo]) -> Ranks:
    return frozenset(role.by_rank.rank_of(pod.labels) for pod in pods if pod.role == role.name)


@lru_cache(maxsize=16)
def _alike_ranks(
    common: frozenset[tuple[str, str]],
    by_rank: ByRank,
    pods: int,
    taken: Ranks,
    terms: frozenset[PodTerm],
) -> Collection[Sequence[int]]:
    """Cached, because preemption asks again after each victim."""
    own_keys = {key for term in terms for key, _ in term.own_keys}
    groups: dict[Hashable, list[int]] = {}
    for rank in islice((rank for rank in count() if rank not in taken), pods):
        labels = dict(common) | by_rank.labels_of(rank)
        selected = tuple(term.selector.matches(labels) for term in terms)
        groups.setdefault((selected, *map(labels.get, own_keys)), []).append(rank)
    return groups.values()
