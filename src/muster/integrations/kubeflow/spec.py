"""The spec that all training jobs share, and the CRD rules that validate it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from muster.api.k8s.meta import Json, Model
from muster.api.k8s.pod import Template
from muster.api.kueue.workload import Count
from muster.api.schema.crd import schema
from muster.core.lifecycle.policy import MOST_PODS

LONGEST_NAME = 63
NAME_PATTERN = "^[a-z]([-a-z0-9]*[a-z0-9])?$"
NAME_REMEDY = "its name goes into host names; use a-z, 0-9 and hyphens, and begin with a letter"
LENGTH_REMEDY = f"a pod's name would be over {LONGEST_NAME} characters; shorten the job's name"
WORKER = "worker"

RestartPolicy = Literal["", "Never", "OnFailure", "Always", "ExitCode"]
_FIXED = {"rule": "self == oldSelf", "message": "it cannot change; submit the job again"}


class ReplicaSpec(Model):
    template: Template
    replicas: Count | None = None
    restart_policy: RestartPolicy = ""


# The API server estimates a CEL rule's cost from the bounds, and refuses an unbounded one.
ReplicaSpecs = Annotated[dict[str, ReplicaSpec], Meta(max_length=8)]


class SchedulingPolicy(Model):
    min_available: Count | None = None
    queue: Annotated[str, Meta(max_length=253), schema(x_validations=[_FIXED])] = ""
    priority_class: str = ""


class RunPolicy(Model):
    clean_pod_policy: Literal["", "None", "Running", "All"] = ""
    backoff_limit: Count | None = None
    suspend: bool = False
    ttl_seconds_after_finished: Count | None = None
    active_deadline_seconds: Annotated[int, Meta(ge=0)] | None = None
    scheduling_policy: SchedulingPolicy = field(default_factory=SchedulingPolicy)
    managed_by: str = ""


class Spec(Model, kw_only=True):
    run_policy: RunPolicy = field(default_factory=RunPolicy)


class Role(Struct, frozen=True):
    """A replica spec that has pods, with its defaults filled in."""

    title: str  # as the status spells it, such as `PS`
    replicas: int
    restart_policy: RestartPolicy
    template: Template
    container: str  # the main one

    @property
    def name(self) -> str:
        return self.title.lower()


class RoleSchema(Struct, frozen=True):
    """The roles that a kind has. Their keys may be written in any case."""

    field: str  # the spec's field that holds the roles
    titles: tuple[str, ...]
    leaders: tuple[str, ...] = ()  # the job has succeeded when these have
    leader_pods: tuple[int, int] = (0, 1)  # the fewest and the most pods of all leaders together

    def unknown_role(self) -> str:
        return f"spec.{self.field} has the roles {', '.join(self.titles)}, once each; use those"

    def wrong_leaders(self) -> str:
        count = "exactly one" if self.leader_pods[0] else "at most one"
        return f"spec.{self.field} takes {count} {' or '.join(self.leaders)} pod; correct replicas"

    def no_pods(self) -> str:
        return f"spec.{self.field} must have from 1 to {MOST_PODS} pods; correct replicas"

    def rules(self) -> tuple[tuple[str, str], ...]:
        specs = f"self.spec.{self.field}"
        replicas = f"{specs}[r].?replicas.orValue(1)"
        names, leaders = ([t.lower() for t in each] for each in (self.titles, self.leaders))
        pods = f"{specs}.map(r, {replicas}).sum()"
        led = f"{specs}.map(r, r.lowerAscii() in {leaders} ? {replicas} : 0).sum()"
        longest = f"size(self.metadata.name) + size(r) + 2 + size(string({replicas} - 1))"
        rules = [
            (f"{specs}.all(r, r.lowerAscii() in {names})", self.unknown_role()),
            (f"{pods} >= 1 && {pods} <= {MOST_PODS}", self.no_pods()),
            (f"self.metadata.name.matches('{NAME_PATTERN}')", NAME_REMEDY),
            (f"{specs}.all(r, {longest} <= {LONGEST_NAME})", LENGTH_REMEDY),
        ]
        fewest, most = self.leader_pods
        if leaders and most < MOST_PODS:
            rules.append((f"{led} >= {fewest} && {led} <= {most}", self.wrong_leaders()))
        return tuple(rules)

    def scale(self) -> Json:
        return {
            "specReplicasPath": f".spec.{self.field}.Worker.replicas",
            "statusReplicasPath": ".status.replicaStatuses.Worker.active",
            "labelSelectorPath": ".status.replicaStatuses.Worker.selector",
        }
