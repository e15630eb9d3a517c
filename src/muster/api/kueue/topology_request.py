"""A pod set's `topologyRequest`: its schema, and what it asks of placement."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from muster.api.errors import BadField
from muster.api.k8s.meta import Model
from muster.api.kueue.queues import Int32
from muster.api.kueue.topology import LONGEST_LABEL_NAME
from muster.core.model import topology as core

Level = Annotated[str, Meta(max_length=LONGEST_LABEL_NAME)]
MOST_SLICE_LEVELS = 3
LONGEST_GROUP_NAME = 256


class SliceConstraint(Model):
    topology: Level
    size: Int32
    preferred: bool = False  # muster's own, for Volcano's soft partitions


class TopologyRequest(Model):
    required: Level = ""
    preferred: Level = ""
    unconstrained: bool | None = None
    pod_index_label: Level = ""
    sub_group_index_label: Level = ""
    sub_group_count: Int32 | None = None
    pod_set_group_name: Annotated[str, Meta(max_length=LONGEST_GROUP_NAME)] = ""
    pod_set_slice_required_topology: Level = ""
    pod_set_slice_size: Int32 | None = None
    podset_slice_required_topology_constraints: Annotated[
        tuple[SliceConstraint, ...], Meta(max_length=MOST_SLICE_LEVELS)
    ] = ()
    # Muster's own, for Volcano's jobs: the topology to use in place of the flavor's.
    topology: Annotated[str, Meta(max_length=253)] = ""

    @property
    def slices(self) -> tuple[SliceConstraint, ...]:
        """From either of the two ways of writing them, largest first."""
        level, size = self.pod_set_slice_required_topology, self.pod_set_slice_size
        if level and size is not None:
            return (SliceConstraint(level, size),)
        return self.podset_slice_required_topology_constraints

    def check(self) -> None:
        """For one that is written in a Workload. Raises `BadField`."""
        if sum(map(bool, (self.required, self.preferred, self.unconstrained))) > 1:
            raise BadField(
                "topologyRequest has two of required, preferred and unconstrained; keep one"
            )
        if bool(self.pod_set_slice_required_topology) != (self.pod_set_slice_size is not None):
            raise BadField(
                "topologyRequest needs both podSetSliceRequiredTopology and podSetSliceSize, or"
                " neither; add the other"
            )
        check_slices(self.slices, "topologyRequest")

    def read(self) -> core.TopologyRequest | None:
        """None if it only says how the pods are numbered."""
        level = self.required or self.preferred
        has_slices = self.slices or self.pod_set_slice_required_topology
        if not (level or self.unconstrained or has_slices or self.topology):
            return None
        slices = tuple(core.Slice(s.size, s.topology, not s.preferred) for s in self.slices)
        return core.TopologyRequest(
            level, bool(self.required), slices, self.pod_set_group_name, self.topology
        )


def check_slices(slices: Sequence[SliceConstraint], field: str) -> None:
    sizes = [each.size for each in slices]
    if min(sizes, default=1) < 1 or any(outer % inner for outer, inner in pairwise(sizes)):
        raise BadField(
            f"{field} has slices of {', '.join(map(str, sizes))} pods; make each size 1 or more,"
            " and a divisor of the one before"
        )
