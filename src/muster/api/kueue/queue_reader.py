"""Reading Kueue's flavors, queues and cohorts.

An invalid one is read as inactive, with a reason.
"""

from collections import Counter
from collections.abc import Mapping

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Meta
from muster.api.k8s.quantity import Quantity, parse, parse_valid
from muster.api.kueue import queues as kueue
from muster.api.kueue.topology import Topology
from muster.api.timing import read_timing
from muster.core.model import queues as core
from muster.core.model.queues import (
    TERMINATING,
    InactiveReason,
    PreemptionPolicy,
    StopPolicy,
    Timing,
)
from muster.core.model.resources import FlavorResource

_STOP_POLICIES = {"None": StopPolicy.NO, "Hold": StopPolicy.HOLD, "HoldAndDrain": StopPolicy.DRAIN}
_PREEMPTION_POLICIES = {
    "Never": PreemptionPolicy.NONE,
    "LowerPriority": PreemptionPolicy.LOWER_PRIORITY,
    "LowerOrNewerEqualPriority": PreemptionPolicy.LOWER_OR_NEWER,
    "Any": PreemptionPolicy.ANY,
}


def read_flavor(flavor: kueue.ResourceFlavor, topologies: Mapping[str, Topology]) -> core.Flavor:
    name, spec, inactive = flavor.metadata.name, flavor.spec, None
    topology = topologies.get(spec.topology_name)
    if flavor.unreadable:
        text = f"ResourceFlavor {name} is malformed: {flavor.unreadable}"
        inactive = InactiveReason("Invalid", text)
    elif topology and topology.unreadable:
        text = f"Topology {spec.topology_name} is malformed: {topology.unreadable}"
        inactive, topology = InactiveReason("Invalid", text), None
    elif spec.topology_name and not topology:
        text = f"Topology {spec.topology_name} of ResourceFlavor {name} does not exist; create it"
        inactive = InactiveReason("TopologyNotFound", text)
    return core.Flavor(
        name,
        spec.node_labels or {},
        tuple(taint.read() for taint in spec.node_taints),
        tuple(toleration.read() for toleration in spec.tolerations),
        inactive,
        autoscaled=read_autoscaled(flavor.metadata),
        topology=topology.read() if topology else None,
    )


def read_autoscaled(meta: Meta) -> bool | None:
    """None if no admin has said, so that muster looks for an autoscaler itself."""
    return {"true": True, "false": False}.get(meta.annotations.get(keys.AUTOSCALED, "").lower())


def read_local_queue(queue: kueue.LocalQueue) -> core.LocalQueue:
    spec = queue.spec
    weight = parse_valid({"weight": spec.fair_sharing.weight})["weight"]
    return core.LocalQueue(spec.cluster_queue, _STOP_POLICIES[spec.stop_policy], weight=weight)


def read_cohort(cohort: kueue.Cohort) -> core.Cohort:
    name, spec = cohort.metadata.name, cohort.spec
    try:
        cohort.require_readable()
        quotas = _quotas(spec.resource_groups)
        return core.Cohort(name, spec.parent_name, quotas, _weight(spec.fair_sharing))
    except BadField as error:
        inactive = InactiveReason("Invalid", f"Cohort {name}: {error}")
        return core.Cohort(name, spec.parent_name, inactive_reason=inactive)


def read_queue(queue: kueue.ClusterQueue, timing: Timing) -> core.Queue:
    name, spec = queue.metadata.name, queue.spec
    parent, stop = queue.cohort, _STOP_POLICIES[spec.stop_policy]
    try:
        queue.require_readable()
        quotas, weight = _quotas(spec.resource_groups), _weight(spec.fair_sharing)
        _require_lendable(quotas)
        timing = read_timing(queue.metadata.annotations, timing)
        migrate_to = _migrate_to(spec)
    except BadField as error:
        inactive = InactiveReason("Invalid", str(error))
        return core.Queue(name, parent, stop=stop, inactive_reason=inactive)
    preemption, fungibility, scope = spec.preemption, spec.flavor_fungibility, spec.admission_scope
    return core.Queue(
        name,
        parent,
        quotas,
        weight,
        groups=tuple(
            core.ResourceGroup(group.covered_resources, tuple(f.name for f in group.flavors))
            for group in spec.resource_groups
        ),
        namespaces=None if spec.namespace_selector is None else spec.namespace_selector.read(),
        strict=spec.queueing_strategy == "StrictFIFO",
        preemption=core.Preemption(
            in_queue=_PREEMPTION_POLICIES[preemption.within_cluster_queue],
            in_cohort=_PREEMPTION_POLICIES[preemption.reclaim_within_cohort],
            to_borrow=preemption.borrow_within_cohort.policy != "Never",
            to_borrow_up_to=preemption.borrow_within_cohort.max_priority_threshold,
            across_trees=True,
        ),
        fungibility=core.Fungibility(
            settle_for_borrowing=fungibility.when_can_borrow != "TryNextFlavor",
            settle_for_preemption=fungibility.when_can_preempt != "TryNextFlavor",
            rather_preempt_than_borrow=fungibility.preference == "PreemptionOverBorrowing",
        ),
        stop=stop,
        inactive_reason=TERMINATING if queue.metadata.deleting else None,
        timing=timing,
        by_usage=scope is not None and scope.admission_mode == "UsageBasedAdmissionFairSharing",
        migrate_to=migrate_to,
    )


def _migrate_to(spec: kueue.ClusterQueueSpec) -> tuple[str, ...]:
    policy, where = spec.concurrent_admission_policy, "spec.concurrentAdmissionPolicy"
    if policy is None or policy.migration.mode != "TryPreferredFlavors":
        return ()
    if len(spec.resource_groups) != 1:
        raise BadField(
            f"{where} needs exactly one of spec.resourceGroups; merge them, or remove it"
        )
    order = tuple(flavor.name for flavor in spec.resource_groups[0].flavors)
    if not (last := policy.migration.constraints.last_acceptable_flavor_name):
        return order
    if last not in order:
        raise BadField(
            f"{where}.migration.constraints.lastAcceptableFlavorName is {last}, which is not a"
            f" flavor of the queue; write one of {', '.join(order)}"
        )
    return order[: order.index(last) + 1]


def _require_lendable(quotas: dict[FlavorResource, core.Quota]) -> None:
    for fr, quota in quotas.items():
        if (quota.lending_limit or 0) > quota.nominal:
            raise BadField(
                f"the lendingLimit of {fr.resource} in flavor {fr.flavor} is above its"
                " nominalQuota; lower it"
            )


def _weight(fair_sharing: kueue.FairSharing) -> int:
    return parse(fair_sharing.weight, "spec.fairSharing.weight")


def _quotas(groups: tuple[kueue.ResourceGroup, ...]) -> dict[FlavorResource, core.Quota]:
    resources = Counter(name for group in groups for name in group.covered_resources)
    flavors = Counter(flavor.name for group in groups for flavor in group.flavors)
    for what, counts in (("resource", resources), ("flavor", flavors)):
        if twice := [name for name, count in counts.items() if count > 1]:
            raise BadField(f"spec.resourceGroups has the {what} {twice[0]} twice; keep one")
    quotas = {}
    for index, group in enumerate(groups):
        for flavor in group.flavors:
            where = f"spec.resourceGroups[{index}].flavors[{flavor.name}].resources"
            if sorted(each.name for each in flavor.resources) != sorted(group.covered_resources):
                raise BadField(f"{where} must list exactly {', '.join(group.covered_resources)}")
            for each in flavor.resources:
                fr = FlavorResource(flavor.name, each.name)
                quotas[fr] = _quota(each, f"{where}[{each.name}]")
    return quotas


def _quota(quota: kueue.ResourceQuota, where: str) -> core.Quota:
    def read(quantity: Quantity | None, name: str) -> int | None:
        return None if quantity is None else parse(quantity, f"{where}.{name}", round_down=True)

    return core.Quota(
        read(quota.nominal_quota, "nominalQuota") or 0,
        read(quota.borrowing_limit, "borrowingLimit"),
        read(quota.lending_limit, "lendingLimit"),
    )
