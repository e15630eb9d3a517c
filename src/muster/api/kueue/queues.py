"""The schemas of Kueue's flavors, queues, cohorts and priority classes.

Where v1beta1 and v1beta2 spell a field differently, both spellings are here.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from muster.api.k8s.conditions import Condition
from muster.api.k8s.meta import Column, Model, Object
from muster.api.k8s.quantity import Quantity
from muster.api.k8s.selectors import LabelSelector, Taint, Toleration
from muster.api.kueue import constants as kueue
from muster.api.schema.crd import WHOLE, keyed_by, schema

Name = Annotated[str, Meta(max_length=253, pattern=r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$")]
ResourceName = Annotated[str, Meta(min_length=1, max_length=317)]
Int32 = Annotated[int, Meta(ge=-kueue.INT32_MAX - 1, le=kueue.INT32_MAX)]
Conditions = Annotated[tuple[Annotated[Condition, WHOLE], ...], keyed_by("type")]
StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
FEW = Meta(min_length=1, max_length=64)


class KueueObject(Object):
    API_VERSION = kueue.API_VERSION
    VERSIONS = kueue.VERSIONS
    NAMESPACED = False


class FlavorSpec(Model):
    node_labels: Annotated[dict[str, str], Meta(max_length=8)] | None = None
    node_taints: Annotated[tuple[Taint, ...], Meta(max_length=8)] = ()
    tolerations: Annotated[tuple[Toleration, ...], Meta(max_length=8)] = ()
    topology_name: str = ""


class ResourceFlavor(KueueObject):
    KIND = "ResourceFlavor"
    PLURAL = "resourceflavors"
    SHORT_NAMES = ("flavor", "flavors", "rf")

    spec: FlavorSpec = field(default_factory=FlavorSpec)


class ResourceQuota(Model):
    name: ResourceName
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Model):
    name: Name
    resources: Annotated[tuple[ResourceQuota, ...], FEW, keyed_by("name")]


class ResourceGroup(Model):
    RULES = (
        (
            "self.flavors.all(f, size(f.resources) == size(self.coveredResources))",
            "each flavor must list exactly the coveredResources",
        ),
    )

    covered_resources: Annotated[tuple[ResourceName, ...], FEW, schema(x_list_type="set")]
    flavors: Annotated[tuple[FlavorQuotas, ...], FEW, keyed_by("name")]


ResourceGroups = Annotated[tuple[ResourceGroup, ...], Meta(max_length=16)]


class FairSharing(Model):
    weight: Quantity = 1


class FlavorFungibility(Model):
    RULES = (
        (
            "!has(self.preference)"
            " || self.whenCanBorrow == 'TryNextFlavor' && self.whenCanPreempt == 'TryNextFlavor'",
            "preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor",
        ),
    )

    when_can_borrow: Literal["MayStopSearch", "Borrow", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "Preempt", "TryNextFlavor"] = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


class BorrowWithinCohort(Model):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: Int32 | None = None


class Preemption(Model):
    RULES = (
        (
            "self.?reclaimWithinCohort.orValue('Never') != 'Never'"
            " || self.?borrowWithinCohort.policy.orValue('Never') == 'Never'",
            "borrowWithinCohort needs a reclaimWithinCohort other than Never",
        ),
    )

    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: Annotated[BorrowWithinCohort, schema(default={})] = field(
        default_factory=BorrowWithinCohort
    )


def _limits_need(parent: str, message: str) -> tuple[str, str]:
    limited = "has(r.borrowingLimit) || has(r.lendingLimit)"
    unlimited = f"self.resourceGroups.all(g, g.flavors.all(f, !f.resources.exists(r, {limited})))"
    return f"{parent} || !has(self.resourceGroups) || {unlimited}", message


class AdmissionScope(Model):
    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"]


class MigrationConstraints(Model):
    last_acceptable_flavor_name: Name = ""


class Migration(Model):
    mode: Literal["TryPreferredFlavors", "RetainFirstAdmission"] = "TryPreferredFlavors"
    constraints: MigrationConstraints = field(default_factory=MigrationConstraints)


class ConcurrentAdmissionPolicy(Model):
    migration: Migration = field(default_factory=Migration)


class CheckRule(Model):
    name: Name
    on_flavors: Annotated[tuple[Name, ...], Meta(max_length=64)] = ()


class ChecksStrategy(Model):
    admission_checks: Annotated[tuple[CheckRule, ...], Meta(max_length=64)] = ()


class ClusterQueueSpec(Model):
    RULES = (
        _limits_need(
            "has(self.cohortName) || has(self.cohort)",
            "borrowingLimit and lendingLimit need a cohortName",
        ),
        (
            "!has(self.cohort) || !has(self.cohortName) || self.cohort == self.cohortName",
            "cohort and cohortName are two spellings of one field; remove one",
        ),
    )

    resource_groups: ResourceGroups = ()
    cohort_name: Name = ""
    cohort: Name = ""
    queueing_strategy: Literal["StrictFIFO", "BestEffortFIFO"] = "BestEffortFIFO"
    namespace_selector: LabelSelector | None = None
    flavor_fungibility: Annotated[FlavorFungibility, schema(default={})] = field(
        default_factory=FlavorFungibility
    )
    preemption: Annotated[Preemption, schema(default={})] = field(default_factory=Preemption)
    concurrent_admission_policy: ConcurrentAdmissionPolicy | None = None
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing = field(default_factory=FairSharing)
    admission_scope: AdmissionScope | None = None
    admission_checks: tuple[str, ...] = ()
    admission_checks_strategy: ChecksStrategy | None = None


class ResourceUsage(Model):
    name: str
    total: Quantity | None = None
    borrowed: Quantity | None = None


class FlavorUsage(Model):
    name: str
    resources: tuple[ResourceUsage, ...] = ()


class Share(Model):
    weighted_share: int


class QueueStatus(Model, omit_defaults=False):
    conditions: Conditions = ()
    pending_workloads: int = 0
    reserving_workloads: int = 0
    admitted_workloads: int = 0
    flavors_reservation: tuple[FlavorUsage, ...] = ()
    flavors_usage: tuple[FlavorUsage, ...] = ()


class ClusterQueueStatus(QueueStatus):
    fair_sharing: Share | None = None


class ClusterQueue(KueueObject):
    KIND = "ClusterQueue"
    PLURAL = "clusterqueues"
    SHORT_NAMES = ("cq",)
    COLUMNS = (
        Column("Cohort", ".spec['cohortName','cohort']"),
        Column("Strategy", ".spec.queueingStrategy", wide=True),
        Column("Pending Workloads", ".status.pendingWorkloads", "integer"),
        Column("Admitted Workloads", ".status.admittedWorkloads", "integer", wide=True),
    )

    spec: ClusterQueueSpec = field(default_factory=ClusterQueueSpec)
    status: ClusterQueueStatus = field(default_factory=ClusterQueueStatus)

    @property
    def cohort(self) -> str:
        """The name of its cohort, from v1beta2's field or v1beta1's. Empty if it has none."""
        return self.spec.cohort_name or self.spec.cohort


class LocalQueueSpec(Model):
    cluster_queue: Annotated[
        Name,
        schema(
            x_validations=[
                {"rule": "self == oldSelf", "message": "it cannot change; make a new LocalQueue"}
            ]
        ),
    ] = ""
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing = field(default_factory=FairSharing)


class ConsumedResources(Model):
    consumed_resources: dict[str, Quantity]
    last_update: datetime


class LocalQueueShare(Share):
    admission_fair_sharing_status: ConsumedResources | None = None


class UsageScale(Model):
    """Muster's own. With it, whoever may read LocalQueues can work out their order."""

    weights: dict[str, float]
    dominant: bool
    entry_penalty: float


class LocalQueueStatus(QueueStatus):
    flavor_usage: tuple[FlavorUsage, ...] = ()
    fair_sharing: LocalQueueShare | None = None
    usage_scale: UsageScale | None = None


class LocalQueue(KueueObject):
    KIND = "LocalQueue"
    PLURAL = "localqueues"
    NAMESPACED = True
    SHORT_NAMES = ("queue", "queues", "lq")
    COLUMNS = (
        Column("ClusterQueue", ".spec.clusterQueue"),
        Column("Pending Workloads", ".status.pendingWorkloads", "integer"),
        Column("Admitted Workloads", ".status.admittedWorkloads", "integer"),
    )

    spec: LocalQueueSpec = field(default_factory=LocalQueueSpec)
    status: LocalQueueStatus = field(default_factory=LocalQueueStatus)


class CohortSpec(Model):
    RULES = (
        _limits_need("has(self.parentName)", "borrowingLimit and lendingLimit need a parentName"),
    )

    parent_name: Name = ""
    resource_groups: ResourceGroups = ()
    fair_sharing: FairSharing = field(default_factory=FairSharing)


class CohortStatus(Model, omit_defaults=False):
    conditions: Conditions = ()
    fair_sharing: Share | None = None


class Cohort(KueueObject):
    KIND = "Cohort"
    PLURAL = "cohorts"
    SHORT_NAMES = ("co",)

    spec: CohortSpec = field(default_factory=CohortSpec)
    status: CohortStatus = field(default_factory=CohortStatus)


class WorkloadPriorityClass(KueueObject):
    KIND = "WorkloadPriorityClass"
    PLURAL = "workloadpriorityclasses"
    SHORT_NAMES = ("wpc",)
    COLUMNS = (Column("Value", ".value", "integer"),)
    RULES = (("has(self.value)", "value is required"),)

    value: Int32 = 0
    description: str = ""
