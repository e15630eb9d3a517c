"""`flow.volcano.sh/v1alpha1` JobFlows.

Every step's Job is created at once, with the annotation of `--after-ok`. The rules for dependencies
then hold it back, say what it waits for, and fail it if that fails.
"""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.memo import per_generation
from muster.api.k8s.meta import Column, Json, Model
from muster.api.limits import MOST_STEPS
from muster.api.sweeps import write_dependencies
from muster.core.sweeps.model import Dependency
from muster.integrations.volcano.flows import flow_status, job_template
from muster.integrations.volcano.flows.flow_status import (
    COMPLETED,
    ENDED,
    FAILED,
    SUCCEED,
    FlowState,
    JobFlowStatus,
)
from muster.integrations.volcano.flows.job_template import JobTemplate
from muster.integrations.volcano.flows.parent import (
    JobReader,
    Obstacle,
    Parent,
    Plan,
    Situation,
    is_unrecorded,
    read_job,
)
from muster.integrations.volcano.job.annotations import CREATED_BY_FLOW, CREATED_BY_TEMPLATE
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.job.spec import LONGEST_NAME, Text


class DependsOn(Model):
    targets: Annotated[tuple[Text, ...], Meta(max_length=MOST_STEPS)] = ()


class StepPatch(Model):
    job_spec: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)  # as Volcano's design document spells it


class Step(Model):
    name: Text  # of its JobTemplate
    depends_on: DependsOn = field(default_factory=DependsOn)
    patch: StepPatch = field(default_factory=StepPatch)


class JobFlowSpec(Model):
    flows: Annotated[tuple[Step, ...], Meta(max_length=MOST_STEPS)] = ()
    job_retain_policy: Literal["retain", "delete"] | None = None


class JobFlow(Parent, kw_only=True):
    API_VERSION = job_template.API_VERSION
    KIND = "JobFlow"
    PLURAL = "jobflows"
    VERSIONS = ("v1alpha1",)
    SHORT_NAMES = ("jf",)
    COLUMNS = (
        Column("Status", ".status.state.phase"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Message", ".status.state.message"),
    )

    spec: JobFlowSpec = field(default_factory=JobFlowSpec)
    status: JobFlowStatus = field(default_factory=JobFlowStatus)

    @per_generation
    def steps(self) -> list[Step]:
        """Each comes after those that it depends on. Raises `BadField`."""
        self.require_readable()
        by_name: dict[str, Step] = {}
        for step in self.spec.flows:
            if by_name.setdefault(step.name, step) is not step:
                raise BadField(f"spec.flows has the step {step.name!r} twice; remove one")
        if not by_name:
            raise BadField("spec.flows is empty; add a step")
        graph = {name: step.depends_on.targets for name, step in by_name.items()}
        for name, targets in graph.items():
            if unknown := [each for each in targets if each not in graph]:
                raise BadField(
                    f"the step {name!r} depends on {unknown[0]!r}, which is not in spec.flows; add"
                    " it, or correct the name"
                )
        try:
            return [by_name[name] for name in TopologicalSorter(graph).static_order()]
        except CycleError as error:
            cycle = " waits for ".join(reversed(error.args[1]))
            raise BadField(f"spec.flows has a cycle: {cycle}; remove one of those") from None

    def sample_job(self, step: Step, template: JobTemplate, read: JobReader = read_job) -> Job:
        """Raises `BadField`."""
        try:
            template.require_readable()
            return read(self._job_for(step, template, []))
        except BadField as error:
            raise BadField(f"the step {step.name!r}: {error}") from None

    def has_ended(self) -> bool:
        return self.status.state.phase in (SUCCEED, FAILED)

    def plan(self, situation: Situation) -> Plan:
        jobs, wanted, plan = situation.jobs, None, Plan(self.status)
        try:
            wanted = [self._job_name(step.name) for step in self.steps()]
            plan = plan if self.has_ended() else self._next_job(situation)
        except BadField as error:
            plan = plan._replace(obstacle=Obstacle.of("Invalid", error))
        status = flow_status.render(self.status, jobs, wanted)
        if plan.obstacle and not status.state.reason:
            status.state = FlowState(status.state.phase, *plan.obstacle)
        is_over = status.state.phase == SUCCEED and self.spec.job_retain_policy == "delete"
        ended = (j for j in jobs.values() if j.status.state.phase in ENDED or j.metadata.deleting)
        return plan._replace(
            status=replace(status, ignored_fields=tuple(self.ignored_fields())),
            release=[job for job in ended if is_unrecorded(job)],
            delete=[job for job in jobs.values() if is_over and not job.metadata.deleting],
        )

    def _next_job(self, situation: Situation) -> Plan:
        """A missing template holds up only the steps that need it. Raises `BadField`."""
        known, obstacle = flow_status.step_statuses(self.status, situation.jobs), situation.refusal
        for step in () if obstacle else self.steps():
            awaited = [self._job_name(each) for each in step.depends_on.targets]
            if self._job_name(step.name) in known or not known.keys() >= set(awaited):
                continue
            if isinstance(template := situation.template_named(step.name), JobTemplate):
                self.sample_job(step, template)
                unmet = [name for name in awaited if known[name].state != COMPLETED]
                after = [self._dependency(name, situation) for name in unmet]
                return Plan(self.status, create=self._job_for(step, template, after))
            obstacle = obstacle or Obstacle("TemplateNotFound", missing_template(step))
        return Plan(self.status, obstacle=obstacle)

    def _dependency(self, name: str, situation: Situation) -> Dependency:
        """No job has the flow's UID, so that stands for one that is gone."""
        target = situation.jobs.get(name, self)
        return Dependency(target.metadata.uid, name, must_succeed=True)

    def _job_name(self, step: str) -> str:
        return f"{self.metadata.name}-{step}"

    def _job_for(self, step: Step, template: JobTemplate, after: list[Dependency]) -> Json:
        meta = self.metadata
        marks = {
            CREATED_BY_FLOW: f"{meta.namespace}.{meta.name}",
            CREATED_BY_TEMPLATE: f"{meta.namespace}.{step.name}",
        }
        labels = job_template.passed_on(template) | job_template.passed_on(self)
        labels |= {key: value for key, value in marks.items() if len(value) <= LONGEST_NAME}
        spec = job_template.patched(template.spec, step.patch.job_spec | step.patch.spec)
        annotations = marks | write_dependencies(after)
        return self.child(self._job_name(step.name), spec, labels, annotations)


def missing_template(step: Step) -> str:
    return f"there is no JobTemplate {step.name!r} in its namespace; create it"
