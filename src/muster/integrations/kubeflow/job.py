"""The base class of Kubeflow's training jobs."""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import msgspec
from msgspec import field

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Column, Json, moment
from muster.api.k8s.pod import Template, TemplateMeta
from muster.api.kueue import grants
from muster.api.kueue.constants import QUEUE
from muster.api.kueue.workload import Workload
from muster.api.podspec.builder import PodSpecBuilder
from muster.core.lifecycle.policy import Action, JobPolicy, PodThreshold, RolePolicy
from muster.core.lifecycle.state import JobState, Phase, ReplicaId
from muster.core.model.queues import ANY_DEFAULT
from muster.core.model.ranks import ByRank, RankLabel
from muster.integrations.kubeflow import pods, policies, spec, status, takeover
from muster.integrations.kubeflow.pods import Port
from muster.integrations.kubeflow.spec import (
    WORKER,
    ReplicaSpec,
    RestartPolicy,
    Role,
    RoleSchema,
    RunPolicy,
    Spec,
)
from muster.integrations.kubeflow.status import JobStatus
from muster.integrations.managed import fencing, name_wait
from muster.integrations.managed.job import Dependent, Keys, ManagedJob
from muster.integrations.volcano import names as volcano

_OPERATORS = ("", "kubeflow.org/training-operator", "kubeflow.org/mpi-operator")


class TrainingJob(ManagedJob, kw_only=True):
    """A kind sets the class constants, and implements `replica_specs` and `peer_config`.

    It may override the methods from `run_policy` to `rank_labels`.
    """

    API_VERSION = "kubeflow.org/v1"
    VERSIONS: ClassVar[tuple[str, ...]] = ("v1",)
    COLUMNS = (
        Column("State", ".status.conditions[-1:].type"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Retries", ".status.muster.retries", "integer", wide=True),
        Column("Disruptions", ".status.muster.disruptions", "integer", wide=True),
    )
    ROLE_SCHEMA: ClassVar[RoleSchema]
    VOLCANO_QUEUE_FIELD = ("spec", "runPolicy", "schedulingPolicy", "queue")
    SUSPEND_FIELD = "spec.runPolicy.suspend"
    CONTAINER: ClassVar[str]
    PORT: ClassVar[Port]
    RESTART_POLICY: ClassVar[RestartPolicy] = "Never"

    spec: Spec = field(default_factory=Spec)
    status: JobStatus = field(default_factory=JobStatus)

    def replica_specs(self) -> Mapping[str, ReplicaSpec]:
        raise NotImplementedError

    def peer_config(self, state: JobState) -> Callable[[ReplicaId, PodSpecBuilder], None]:
        """A function that tells one pod its rank and its peers' addresses, usually by variables."""
        raise NotImplementedError

    def run_policy(self) -> RunPolicy:
        return self.spec.run_policy

    def coupled(self) -> bool:
        """Whether all its pods restart together, because a lost rank cannot rejoin the others."""
        return True

    def success_threshold(self) -> PodThreshold:
        """The pods that must succeed for the job to succeed."""
        leader = self.leader()
        return PodThreshold(leader.replicas, leader.name) if leader else PodThreshold(self.size())

    def min_workers(self) -> int | None:
        """The fewest workers that it can run with. None if it needs them all."""
        minimum = self.spec.run_policy.scheduling_policy.min_available
        others = self.size() - self.count(WORKER)
        return None if minimum is None or self.coupled() else minimum - others

    def awaited_role(self) -> str | None:
        """The role whose first pod's name must resolve before any other pod's program starts."""
        return None

    def role_policy(self, role: Role) -> RolePolicy:
        workers = self.min_workers() if role.name == WORKER else None
        minimum = role.replicas if workers is None else min(max(workers, 1), role.replicas)
        restart = Action.RESTART_JOB if self.coupled() else Action.RESTART_POD
        return policies.role_policy(role, minimum, restart, Action.FAIL)

    def read_role(self, title: str, written: ReplicaSpec) -> Role:
        replicas = 1 if written.replicas is None else written.replicas
        policy = written.restart_policy or self.RESTART_POLICY
        return Role(title, replicas, policy, written.template, self.CONTAINER)

    def edit_template(self, role: Role, builder: PodSpecBuilder) -> None:
        """Add what all the pods of a role have. It must not depend on how many there are."""
        added = self._ports(role)[len(self._own_ports(role)) :]
        builder.extend_one(role.container, "ports", msgspec.to_builtins(added))

    def role_labels(self, role: str) -> dict[str, str]:
        return {
            pods.OPERATOR: f"{self.KIND.lower()}-controller",
            pods.JOB_NAME: self.metadata.name,
            pods.REPLICA_TYPE: role,
        }

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        index, master = RankLabel(pods.REPLICA_INDEX), RankLabel(pods.JOB_ROLE, of_first="master")
        return (index, master) if role == self.first_replica().role else (index,)

    # Helpers for the kinds.

    @per_version
    def roles(self) -> Mapping[str, Role]:
        written = {key.lower(): each for key, each in self.replica_specs().items()}
        roles = (
            self.read_role(title, written[title.lower()])
            for title in self.ROLE_SCHEMA.titles
            if title.lower() in written
        )
        return {role.name: role for role in roles if role.replicas}

    def leader(self) -> Role | None:
        return next((r for r in self.roles().values() if r.title in self.ROLE_SCHEMA.leaders), None)

    def first_replica(self) -> ReplicaId:
        leader = self.leader()
        return ReplicaId(leader.name if leader else WORKER, 0)

    def count(self, name: str) -> int:
        role = self.roles().get(name)
        return role.replicas if role else 0

    def size(self) -> int:
        return sum(role.replicas for role in self.roles().values())

    def port(self, name: str, state: JobState) -> int:
        """The port of a role. It moves at a restart, if a rank on a lost node may still call it."""
        fenced_in = state.left_pod_in if self.coupled() else state.fenced_in
        first = self._first_port(self.roles()[name])
        return fencing.moved_port(first, fenced_in, self._own_templates())

    # The methods of `ManagedJob`.

    def queue_name(self) -> str:
        if named := self.spec.run_policy.scheduling_policy.queue:
            return self.queue_label() or volcano.queue_name(named)
        templates = (each.template.metadata.annotations for each in self.replica_specs().values())
        annotated = grants.volcano_queue(self.metadata.annotations, *templates)
        return self.queue_label() or annotated or ANY_DEFAULT

    def other_manager(self) -> str:
        """Empty once muster has started the job, so that no edit takes it out of its queue."""
        named = self.spec.run_policy.managed_by
        return "" if named in _OPERATORS or self.status.muster.attempt else named

    def priority_class(self) -> str:
        return self.spec.run_policy.scheduling_policy.priority_class

    def paused(self) -> bool:
        return self.spec.run_policy.suspend and not self._suspended_for_queue()

    def fields_without_effect(self) -> list[str]:
        run = self.spec.run_policy
        unused = [] if run.managed_by in _OPERATORS else ["spec.runPolicy.managedBy"]
        with contextlib.suppress(BadField):
            if (run.scheduling_policy.min_available or 0) not in (0, self.policy().minimum):
                unused.append("spec.runPolicy.schedulingPolicy.minAvailable")
        return unused

    def read_policy(self) -> JobPolicy:
        self._check()
        roles = [self.role_policy(role) for role in self.roles().values()]
        return policies.job_policy(
            roles, self.run_policy(), self.success_threshold(), coupled=self.coupled()
        )

    def templates(self) -> Mapping[str, Template]:
        return {name: self._template(role) for name, role in self.roles().items()}

    def pod_name(self, replica: ReplicaId) -> str:
        return f"{self.metadata.name}-{replica.role}-{replica.rank}"

    def pod_builder(self, state: JobState) -> Callable[[ReplicaId], Json]:
        templates, configure = self.templates(), self.peer_config(state)
        by_rank = {name: ByRank(self.rank_labels(name)) for name in templates}
        awaited = None if state.skips_wait else self.awaited_role()
        specs = {name: template.whole_spec() for name, template in templates.items()}

        def build(replica: ReplicaId) -> Json:
            meta, builder = templates[replica.role].metadata, PodSpecBuilder(specs[replica.role])
            configure(replica, builder)
            if awaited and replica != (peer := ReplicaId(awaited, 0)):
                name_wait.add(builder, self.CONTAINER, self.pod_name(peer))
            labels = meta.labels | by_rank[replica.role].labels_of(replica.rank)
            metadata = {"labels": labels, "annotations": meta.annotations}
            return {"metadata": metadata, "spec": builder.spec}

        return build

    def dependents(self, ssh_keys: Keys) -> list[Dependent]:
        """A Service for each pod.

        It selects by the job's UID, to miss an older job of this name.
        """
        services, ours = [], {keys.JOB_UID: self.metadata.uid}
        for name, role in self.roles().items():
            ports = pods.service_ports(self._ports(role))
            for rank in range(role.replicas):
                labels = self.role_labels(name) | {pods.REPLICA_INDEX: str(rank)}
                host = self.pod_name(ReplicaId(name, rank))
                services.append(pods.service(host, labels, labels | ours, ports=ports))
        return services + self._network_policy()

    def render(self, state: JobState, now: float) -> JobStatus:
        before, led_by = self.status, self.first_replica().role
        ended_at = state.ended_at if state.phase is Phase.ENDED else None
        return JobStatus(
            conditions=status.conditions(
                before, state, self.KIND, paused=self.paused(), led_by=led_by, now=now
            ),
            replica_statuses={
                role.title: status.replica_status(before, state, role.title, self._selector(name))
                for name, role in self.roles().items()
            },
            start_time=moment(state.started_at) if state.started_at else None,
            completion_time=moment(ended_at) if ended_at else None,
            suspended_for_queue=self._suspended_for_queue(),
        )

    def found_state(self) -> JobState:
        return takeover.found_state(self.status)

    def found_suspended(self) -> bool:
        return self.spec.run_policy.suspend

    def as_written(self, workload: Workload) -> tuple[Self, Json]:
        body, name = msgspec.json.decode(msgspec.json.encode(self)), self.ROLE_SCHEMA.field
        patch = takeover.undo_injection(body["spec"][name], workload)
        undone = msgspec.json.decode(msgspec.json.encode(body), type=type(self))
        return undone, {name: patch} if patch else {}

    def as_submitted(self, stored: Json) -> Json:
        policy = {k: v for k, v in stored["spec"].get("runPolicy", {}).items() if k != "suspend"}
        return stored | {"spec": stored["spec"] | {"runPolicy": policy}}

    def is_outdated(self, now: float) -> bool:
        """`suspend` can change the conditions without changing the job state."""
        before, after = self.status, self.render(self.state(), now)
        flipped = before.suspended_for_queue != after.suspended_for_queue
        return flipped or before.conditions != after.conditions

    def rank_name(self, replica: ReplicaId) -> str:
        return str(replica.rank) if len(self.roles()) == 1 else super().rank_name(replica)

    def _suspended_for_queue(self) -> bool:
        """Whether it was submitted suspended, as for Kueue.

        That means only "wait for admission".
        """
        since_creation = self.status.suspended_for_queue or not self.status.muster.phase
        return self.spec.run_policy.suspend and QUEUE in self.metadata.labels and since_creation

    def _selector(self, role: str) -> str:
        return ",".join(f"{key}={value}" for key, value in sorted(self.role_labels(role).items()))

    def _network_policy(self) -> list[Dependent]:
        """For a job that left a pod on a lost node, if moving its port is not enough."""
        if not self.state().left_pod_in:
            return []
        templates, ports = self._own_templates(), set(map(self._first_port, self.roles().values()))
        moves = self.coupled() and not any(fencing.relies_on_port(p, templates) for p in ports)
        # A policy does not recognise pods on the host's network, and would shut out the job's own.
        if moves or any(each.whole_spec().get("hostNetwork") for each in templates):
            return []
        selector = {keys.JOB_UID: self.metadata.uid}
        body = fencing.network_policy(f"{self.metadata.name}-fence", selector)
        return [Dependent("networkpolicies", body, optional=True)]

    def _own_templates(self) -> list[Template]:
        return [role.template for role in self.roles().values()]

    def _first_port(self, role: Role) -> int:
        named = (p.container_port for p in self._own_ports(role) if p.name == self.PORT.name)
        return next(named, self._usual_port().container_port)

    def _own_ports(self, role: Role) -> tuple[Port, ...]:
        return pods.main_container(role, self.ROLE_SCHEMA.field).ports or ()

    def _usual_port(self) -> Port:
        stated = fencing.stated_port(self.metadata.annotations)
        return Port(stated or self.PORT.container_port, self.PORT.name)

    def _ports(self, role: Role) -> tuple[Port, ...]:
        own, usual = self._own_ports(role), self._usual_port()
        has_it = any(p.name == usual.name or p.container_port == usual.container_port for p in own)
        return own if has_it else (*own, usual)

    def _template(self, role: Role) -> Template:
        policy = "Never" if role.restart_policy == "ExitCode" else role.restart_policy
        builder = PodSpecBuilder(role.template.whole_spec() | {"restartPolicy": policy})
        self.edit_template(role, builder)
        meta = role.template.metadata
        labelled = TemplateMeta(meta.labels | self.role_labels(role.name), meta.annotations)
        return Template(labelled).with_spec(builder.spec)

    def _check(self) -> None:
        """Repeats most of the CRD's rules, so that a manifest can be checked with no cluster."""
        schema, roles, titles = self.ROLE_SCHEMA, self.roles(), self.replica_specs().keys()
        known = {title.lower() for title in schema.titles}
        if len({title.lower() for title in titles} & known) < len(titles):
            raise BadField(schema.unknown_role())
        if not roles:
            raise BadField(schema.no_pods())
        leaders = sum(role.replicas for role in roles.values() if role.title in schema.leaders)
        fewest, most = schema.leader_pods
        if not fewest <= leaders <= most:
            raise BadField(schema.wrong_leaders())
        if self.metadata.name and not re.fullmatch(spec.NAME_PATTERN, self.metadata.name):
            raise BadField(spec.NAME_REMEDY)
        fencing.stated_port(self.metadata.annotations)
        for name, role in roles.items():
            pods.main_container(role, schema.field)
            if len(self.pod_name(ReplicaId(name, role.replicas - 1))) > spec.LONGEST_NAME:
                raise BadField(spec.LENGTH_REMEDY)
