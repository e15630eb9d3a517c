"""The state of a scenario around one of its steps, as the core's values."""

import math

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from benchmarks.kueue_parity.generator import FLAVORS
from benchmarks.kueue_parity.scenario import (
    NAMESPACE,
    Finish,
    Observation,
    Outcome,
    Scenario,
    Share,
    Submit,
    name_of,
)
from muster.api.k8s.meta import ObjectT
from muster.api.kueue import queue_reader, queues
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.controller.config import Settings, Sharing
from muster.core.cache.cache import AdmittedWorkload
from muster.core.model.admission import Admission, Assignment
from muster.core.model.gang import Gang
from muster.core.model.queues import QueueConfig, Timing
from muster.core.model.resources import ONE, PODS, Resources
from muster.core.workload.info import Owner
from muster.integrations.workload.reader import read_workload
from muster.kube.resource import Json


class StepState(Struct, frozen=True):
    """A gang's UID is its name."""

    config_before: QueueConfig
    config: QueueConfig
    admitted: tuple[AdmittedWorkload, ...]
    waiting: tuple[Gang, ...]
    submitted: Gang | None
    finished: Gang | None


def step_state(scenario: Scenario, index: int, before: Observation | None) -> StepState:
    before = before or Observation(Outcome())
    gangs: dict[str, Gang] = {}
    for second, past in enumerate(scenario.steps[:index]):
        if isinstance(past, Submit):
            gangs[name_of(past.workload)] = _gang(past.workload, second, before)
        elif isinstance(past, Finish):
            del gangs[past.name]
    step = scenario.steps[index]
    finished = gangs[step.name] if isinstance(step, Finish) else None
    workloads = [
        _admitted(gangs.pop(name), before.outcome.admitted[name], since)
        for since, name in enumerate(before.seniority)
    ]
    return StepState(
        _queue_config(scenario, index),
        _queue_config(scenario, index + 1),
        tuple(workloads),
        tuple(gangs.values()),
        _gang(step.workload, index, before) if isinstance(step, Submit) else None,
        finished,
    )


def _read(model: type[ObjectT], bodies: list[Json]) -> dict[str, ObjectT]:
    return {
        name_of(body): msgspec.json.decode(msgspec.json.encode(body), type=model)
        for body in bodies
        if body["kind"] == model.KIND
    }


def _queue_config(scenario: Scenario, steps_taken: int) -> QueueConfig:
    bodies = FLAVORS + scenario.queues_after(steps_taken)
    local_queues = _read(queues.LocalQueue, bodies)
    return QueueConfig(
        {
            n: queue_reader.read_flavor(each, {})
            for n, each in _read(queues.ResourceFlavor, bodies).items()
        },
        {n: queue_reader.read_cohort(each) for n, each in _read(queues.Cohort, bodies).items()},
        {
            n: queue_reader.read_queue(each, Timing(math.inf))
            for n, each in _read(queues.ClusterQueue, bodies).items()
        },
        {(NAMESPACE, n): queue_reader.read_local_queue(each) for n, each in local_queues.items()},
        fair_sharing=Settings(fair_sharing=Sharing(scenario.fair)).fair_sharing_rules(),
    )


def _gang(body: Json, queued_at: int, before: Observation) -> Gang:
    name = name_of(body)
    gang = read_workload(_read(Workload, [body])[name], Owner.NONE, None, PodDefaults(), 0).gang
    roles = []
    for role, pod_set in zip(gang.roles, body["spec"]["podSets"], strict=True):
        named = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]
        # Reading drops a request of zero, which Kueue does not.
        roles.append(replace(role, requests=role.requests + dict.fromkeys(named, 0)))
    preempted_by = before.displaced_by.get(name, ())
    return replace(
        gang, uid=name, roles=tuple(roles), queued_at=queued_at, preempted_by=preempted_by
    )


def _admitted(gang: Gang, shares: tuple[Share, ...], since: int) -> AdmittedWorkload:
    assignments = tuple(
        Assignment(role.name, s.count, s.flavors, Resources(role.requests | {PODS: ONE}) * s.count)
        for role, s in zip(gang.roles, shares, strict=True)
    )
    admission = Admission(gang.local_queue, assignments)  # the two queues share a name
    return AdmittedWorkload(gang, admission, admission.usage(gang), since)
