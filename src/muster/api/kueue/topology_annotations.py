"""The annotations by which a pod template asks for a topology, with Kueue's rules for them."""

import re
from collections.abc import Mapping

import msgspec

from muster.api.errors import BadField, abridged
from muster.api.kueue import constants as kueue
from muster.api.kueue.topology import LABEL_NAME, LONGEST_LABEL_NAME
from muster.api.kueue.topology_request import (
    LONGEST_GROUP_NAME,
    MOST_SLICE_LEVELS,
    SliceConstraint,
    TopologyRequest,
    check_slices,
)

_BOOLEANS = dict.fromkeys(("true", "t", "1"), True) | dict.fromkeys(("false", "f", "0"), False)
_LONGEST_CONSTRAINTS = 4096
# No two annotations of one row go together.
_EXCLUSIVE = (
    (kueue.REQUIRED_TOPOLOGY, kueue.PREFERRED_TOPOLOGY, kueue.UNCONSTRAINED_TOPOLOGY),
    (kueue.SLICE_TOPOLOGY, kueue.SLICE_CONSTRAINTS, kueue.POD_SET_GROUP),
)
# Each annotation needs one of these beside it.
_NEEDS = {
    kueue.SLICE_TOPOLOGY: (kueue.SLICE_SIZE,),
    kueue.SLICE_SIZE: (kueue.SLICE_TOPOLOGY,),
    kueue.POD_SET_GROUP: (kueue.REQUIRED_TOPOLOGY, kueue.PREFERRED_TOPOLOGY),
}


def read_annotations(annotations: Mapping[str, str]) -> TopologyRequest | None:
    """None if there are none of them. Raises `BadField`."""
    if annotations.keys().isdisjoint(kueue.TOPOLOGY_ANNOTATIONS):
        return None
    for row in _EXCLUSIVE:
        if len(found := [key for key in row if key in annotations]) > 1:
            raise BadField(f"the annotations {found[0]} and {found[1]} conflict; keep one")
    for key, others in _NEEDS.items():
        if key in annotations and annotations.keys().isdisjoint(others):
            raise BadField(f"the annotation {key} needs {' or '.join(others)}; add that")

    def level(key: str) -> str:
        return _label_name(annotations[key], key) if key in annotations else ""

    return TopologyRequest(
        required=level(kueue.REQUIRED_TOPOLOGY),
        preferred=level(kueue.PREFERRED_TOPOLOGY),
        unconstrained=_unconstrained(annotations.get(kueue.UNCONSTRAINED_TOPOLOGY)),
        pod_set_group_name=_group_name(annotations.get(kueue.POD_SET_GROUP)),
        pod_set_slice_required_topology=level(kueue.SLICE_TOPOLOGY),
        pod_set_slice_size=kueue.whole_number(annotations, kueue.SLICE_SIZE, "annotation"),
        podset_slice_required_topology_constraints=_slices(
            annotations.get(kueue.SLICE_CONSTRAINTS)
        ),
    )


def _bad(key: str, text: str, remedy: str) -> BadField:
    return BadField(f"the annotation {key} has {abridged(text, 80)!r}; {remedy}")


def _label_name(text: str, key: str) -> str:
    if len(text) > LONGEST_LABEL_NAME or not re.fullmatch(LABEL_NAME, text):
        raise _bad(key, text, "write the node label of one of the Topology's levels")
    return text


def _unconstrained(text: str | None) -> bool | None:
    if text is not None and text.lower() not in _BOOLEANS:
        raise _bad(kueue.UNCONSTRAINED_TOPOLOGY, text, 'write "true" or "false"')
    return None if text is None else _BOOLEANS[text.lower()]


def _group_name(text: str | None) -> str:
    if text is not None and (not 0 < len(text) <= LONGEST_GROUP_NAME or text.isdecimal()):
        remedy = f"write a name of at most {LONGEST_GROUP_NAME} characters, and not a number"
        raise _bad(kueue.POD_SET_GROUP, text, remedy)
    return text or ""


def _slices(text: str | None) -> tuple[SliceConstraint, ...]:
    if text is None:
        return ()
    try:
        slices = msgspec.json.decode(text[:_LONGEST_CONSTRAINTS], type=tuple[SliceConstraint, ...])
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        slices = ()
    key = kueue.SLICE_CONSTRAINTS
    if not 0 < len(slices) <= MOST_SLICE_LEVELS:
        example = '[{"topology": "example.com/rack", "size": 4}]'
        raise _bad(key, text, f"write a list of 1 to {MOST_SLICE_LEVELS} levels, as in {example}")
    if len({_label_name(each.topology, key) for each in slices}) < len(slices):
        raise _bad(key, text, "name each level once")
    check_slices(slices, f"the annotation {key}")
    return slices
