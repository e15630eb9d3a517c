"""The nodes that can reach a volume, as terms of which a node must match one."""

from collections.abc import Iterable
from itertools import islice

from muster.api.k8s.storage import StorageClass, Volume
from muster.core.model.constraints import Operator, Requirement, Selector

Terms = tuple[Selector, ...]

ANYWHERE: Terms = (Selector(),)
MOST_TERMS = 1024  # each volume multiplies their number
ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
# Each label that ties a volume, and the one that is read instead from a node that lacks it.
_ZONE_LABELS = {
    ZONE: "",
    REGION: "",
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}


def both(ours: Terms, theirs: Terms) -> Terms:
    if theirs == ANYWHERE:
        return ours
    return tuple(islice((one & other for one in ours for other in theirs), MOST_TERMS))


def either(alternatives: Iterable[Terms]) -> Terms:
    """Terms that list the values of one label are merged, as those of local volumes do."""
    values: dict[str, set[str]] = {}
    others: dict[Selector, None] = {}
    for term in (term for terms in alternatives for term in terms):
        match term.requirements:
            case ():
                return ANYWHERE
            case (only,) if only.operator is Operator.IN:
                values.setdefault(only.key, set()).update(only.values)
            case _:
                others[term] = None
    return (*(_is_in(key, each) for key, each in values.items()), *others)


def of_volume(volume: Volume) -> Terms:
    affinity = volume.spec.node_affinity
    if not (affinity and affinity.required):
        return _by_zone_labels(volume)
    terms = (term.read() for term in affinity.required.node_selector_terms)
    return both(tuple(term for term in terms if term.requirements), _by_zone_labels(volume))


def of_class(storage_class: StorageClass) -> Terms:
    """The nodes for which it provisions volumes."""
    if not storage_class.provisions:
        return ()
    if not storage_class.allowed_topologies:
        return ANYWHERE
    terms = (term.match_label_expressions for term in storage_class.allowed_topologies)
    return tuple(
        Selector(tuple(Requirement(each.key, Operator.IN, frozenset(each.values)) for each in term))
        for term in filter(None, terms)
    )


def keys_of(terms: Terms) -> set[str]:
    """The node labels that tell one place of such a volume from another."""
    return {r.key for term in terms for r in term.requirements if r.operator is Operator.IN}


def _by_zone_labels(volume: Volume) -> Terms:
    """A node that has none of these labels is taken to be in the cluster's only zone."""
    terms = ANYWHERE
    for key, fallback in _ZONE_LABELS.items():
        zones = [zone.strip() for zone in volume.metadata.labels.get(key, "").split("__")]
        if all(zones):
            instead = (_lacks([key]) & _is_in(fallback, zones),) if fallback else ()
            terms = both(terms, (_is_in(key, zones), *instead))
    return terms if terms == ANYWHERE else (*terms, _lacks(_ZONE_LABELS))


def _is_in(key: str, values: Iterable[str]) -> Selector:
    return Selector((Requirement(key, Operator.IN, frozenset(values)),))


def _lacks(keys: Iterable[str]) -> Selector:
    return Selector(tuple(Requirement(key, Operator.DOES_NOT_EXIST) for key in keys))
