"""What muster refuses in a JobSet that it runs itself, and what it accepts without effect."""

import re
from collections.abc import Iterator

import msgspec

from muster.api import limits
from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Meta, Model
from muster.core.lifecycle.policy import MOST_PODS
from muster.integrations.jobset import names, pods
from muster.integrations.jobset.policy import DISRUPTED
from muster.integrations.jobset.spec import JobSetSpec, ReplicatedJob

MOST_JOBS = 4096  # each may get an entry in the status
MOST_REPLICATED_JOBS = 64
MOST_POD_FAILURE_RULES = 20  # as in a batch Job
LONGEST_NAME = 63
_HOST_NAME = re.compile("[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
_RULE_NAME = re.compile("([A-Za-z]([A-Za-z0-9_,:]{0,126}[A-Za-z0-9_])?)?")
_AS_HOST = f"use at most {LONGEST_NAME} of a-z, 0-9 and hyphens, and begin with a letter"


class _Mount(Model):
    name: str = ""


class _Container(Model):
    env: tuple[Json, ...] = ()
    volume_mounts: tuple[_Mount, ...] = ()


class _PodSpec(Model):
    """The parts of a template that muster reads or adds to, which therefore must be well formed."""

    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[_Mount, ...] = ()


def check(meta: Meta, spec: JobSetSpec) -> None:
    """Raises `BadField`."""
    all_of = spec.replicated_jobs
    check_length(spec)
    limits.require_at_most(MOST_JOBS, sum(each.replicas for each in all_of), "it has", "Jobs")
    completions = sum(max(each.replicas, 1) * each.job.size for each in all_of)
    limits.require_at_most(MOST_PODS, completions, "its Jobs have", "completions")
    if problem := next(_problems(meta, spec), ""):
        raise BadField(problem)


def check_length(spec: JobSetSpec) -> None:
    """It comes before any work on each replicated job or rule. Raises `BadField`."""
    all_of = spec.replicated_jobs
    limits.require_at_most(MOST_REPLICATED_JOBS, len(all_of), "it has", "replicatedJobs")
    for policy in filter(None, (each.job.pod_failure_policy for each in all_of)):
        subject = "a podFailurePolicy has"
        limits.require_at_most(MOST_POD_FAILURE_RULES, len(policy.rules), subject, "rules")


def check_queued(meta: Meta, spec: JobSetSpec) -> None:
    """For one that the JobSet controller runs, and has validated. Raises `BadField`."""
    check_length(spec)
    for replicated in spec.replicated_jobs:
        _pod_spec(replicated)
        placement, job = names.placement(meta, replicated), replicated.job
        if names.NODE_SELECTOR_STRATEGY in placement:
            raise BadField(
                f"muster chooses each Job's domain itself; remove {names.NODE_SELECTOR_STRATEGY}"
            )
        if placement and not (job.is_indexed and job.size == job.at_once):
            raise BadField(
                f"its replicated job {replicated.name} has {names.EXCLUSIVE_TOPOLOGY}; make it"
                " Indexed, with no more completions than its parallelism"
            )


def fields_without_effect(spec: JobSetSpec) -> Iterator[str]:
    for replicated in spec.replicated_jobs:
        policy = replicated.job.pod_failure_policy
        for rule in policy.rules if policy else ():
            others = (each.type for each in rule.on_pod_conditions if each != DISRUPTED)
            yield from (f"onPodConditions {kind} in {replicated.name}" for kind in others)


def doubts(meta: Meta, spec: JobSetSpec) -> Iterator[str]:
    if any(names.placement(meta, each) for each in spec.replicated_jobs):
        yield (
            f"{names.EXCLUSIVE_TOPOLOGY} keeps out only this namespace's JobSets; to keep out"
            " others too, give the nodes a flavor that only this namespace may use"
        )


def _problems(meta: Meta, spec: JobSetSpec) -> Iterator[str]:
    known: set[str] = set()
    for replicated in spec.replicated_jobs:
        where = f"the replicated job {replicated.name}"
        if replicated.name in known:
            yield f"{where} is listed twice; give each its own name"
        for unknown in (each.name for each in replicated.depends_on if each.name not in known):
            yield f"{where} has dependsOn {unknown}; name one that is listed before it"
        if replicated.depends_on and spec.starts_in_order:
            yield f"{where} has dependsOn, and startupPolicy is InOrder; keep only one of them"
        yield from (f"{where} {text}" for text in _in_replicated_job(meta, replicated))
        yield from (f"{where} {text}" for text in _in_placement(meta, replicated))
        known.add(replicated.name)
    for unknown in sorted(set(spec.success_policy.target_replicated_jobs) - known):
        yield f"successPolicy.targetReplicatedJobs has {unknown}; name one of its replicatedJobs"
    if not spec.success_targets:
        yield "it has no Job to succeed; give replicas to its replicatedJobs and to successPolicy's"
    if spec.network.subdomain and not _HOST_NAME.fullmatch(spec.network.subdomain):
        yield f"network.subdomain is {spec.network.subdomain}; {_AS_HOST}"
    yield from _in_failure_policy(spec, known)
    yield from _in_coordinator(meta, spec)
    yield from _in_claims(spec)


def _in_replicated_job(meta: Meta, replicated: ReplicatedJob) -> Iterator[str]:
    job, last = replicated.job, max(replicated.replicas - 1, 0)
    if not _pod_spec(replicated).containers:
        yield "has no container; add one to template.spec.template.spec.containers"
    if not job.at_once:
        yield "has 0 for parallelism or completions; write 1 or more, or set its replicas to 0"
    # A manifest with `generateName` has no name yet.
    longest = names.host_name(meta.name or "a", replicated.name, last, job.size - 1)
    if not _HOST_NAME.fullmatch(longest):
        yield f"would have a pod called {longest}; {_AS_HOST}"
    if not _HOST_NAME.fullmatch(replicated.group_name):
        yield f"has the groupName {replicated.group_name}; {_AS_HOST}"
    if job.is_indexed and job.shares_work:
        yield "is Indexed, and has parallelism without completions; add completions"
    if job.restart_policy not in ("Never", "OnFailure"):
        yield f"has the restartPolicy {job.restart_policy}; write Never or OnFailure"
    if policy := job.pod_failure_policy:
        if job.restart_policy != "Never":
            yield "has a podFailurePolicy, which needs restartPolicy Never; write that"
        if any(rule.action == "FailIndex" for rule in policy.rules):
            yield "has the action FailIndex, which muster does not do; use FailJob or Count"


def _in_placement(meta: Meta, replicated: ReplicatedJob) -> Iterator[str]:
    job, placement = replicated.job, names.placement(meta, replicated)
    if names.NODE_SELECTOR_STRATEGY in placement:
        yield (
            f"has the annotation {names.NODE_SELECTOR_STRATEGY}, which muster does not do; remove"
            " it, and muster chooses a domain for each Job"
        )
    if placement and job.at_once < job.size:
        yield f"has {names.EXCLUSIVE_TOPOLOGY} and completions above parallelism; lower them"


def _in_failure_policy(spec: JobSetSpec, known: set[str]) -> Iterator[str]:
    if (policy := spec.failure_policy) is None:
        return
    if policy.restart_strategy == "InPlaceRestart":
        yield "muster does not do failurePolicy.restartStrategy InPlaceRestart; write Recreate"
    for index, rule in enumerate(policy.rules):
        where = f"failurePolicy.rules[{index}]"
        if not _RULE_NAME.fullmatch(rule.name):
            yield f"{where}.name is {rule.name}; use up to 128 letters, digits and underscores"
        for unknown in sorted(set(rule.target_replicated_jobs) - known):
            yield f"{where}.targetReplicatedJobs has {unknown}; name one of its replicatedJobs"
        if rule.on_job_failure_message_patterns:
            yield (
                f"muster does not do {where}.onJobFailureMessagePatterns; choose by exit code in a"
                " podFailurePolicy, and by onJobFailureReasons"
            )


def _in_coordinator(meta: Meta, spec: JobSetSpec) -> Iterator[str]:
    if (chosen := spec.coordinator) is None:
        return
    replicated, address = (
        spec.replicated_job(chosen.replicated_job),
        names.coordinator(meta.name, spec),
    )
    if replicated is None or not replicated.job.is_indexed:
        yield f"coordinator.replicatedJob is {chosen.replicated_job}; name one that is Indexed"
    elif chosen.job_index >= replicated.replicas or chosen.pod_index >= replicated.job.size:
        yield f"the coordinator {address} is none of its pods; correct jobIndex or podIndex"
    if len(address) > LONGEST_NAME:
        yield f"the coordinator {address} is over {LONGEST_NAME} characters; shorten the names"


def _in_claims(spec: JobSetSpec) -> Iterator[str]:
    if not spec.claim_templates:
        return
    mounted = {v for each in spec.replicated_jobs for v in pods.mounted_volumes(each.job.template)}
    taken = {volume.name for each in spec.replicated_jobs for volume in _pod_spec(each).volumes}
    for name in (template.metadata.name for template in spec.claim_templates):
        if name in taken:
            yield f"volumeClaimPolicies has {name}, and so has another claim or volume; rename one"
        if name not in mounted:
            yield f"no container mounts {name!r} of volumeClaimPolicies; add it to volumeMounts"
        taken.add(name)


def _pod_spec(replicated: ReplicatedJob) -> _PodSpec:
    replicated.job.template.pod_spec()
    try:
        return msgspec.json.decode(replicated.job.template.spec, type=_PodSpec)
    except msgspec.ValidationError as error:
        where = f"the pod template of {replicated.name}"
        raise BadField(f"{where} is malformed: {error}; correct that field") from None
