"""A JobSet's pods, as JobSet and the Job controller would have made them between them."""

import hashlib
import uuid
from collections.abc import Callable, Mapping

from muster import keys
from muster.api.k8s.meta import Json, Meta
from muster.api.k8s.pod import BATCH_JOB_UID, Template, TemplateMeta
from muster.api.k8s.selectors import REQUIRED
from muster.api.limits import MOST_PODS_AT_ONCE
from muster.api.podspec.builder import ALL, PodSpecBuilder
from muster.core.lifecycle.partitions import FRESH
from muster.core.lifecycle.state import JobState, PartitionId, ReplicaId
from muster.core.model.ranks import ByRank, RankLabel
from muster.integrations.batch.job import INDEX
from muster.integrations.jobset import names
from muster.integrations.jobset.names import PREFIX
from muster.integrations.jobset.spec import JobSetSpec, ReplicatedJob


def template(meta: Meta, spec: JobSetSpec, replicated: ReplicatedJob) -> Template:
    """What all the pods of a replicated job have."""
    own = replicated.job.template
    builder = PodSpecBuilder(own.whole_spec())
    builder.default("restartPolicy", replicated.job.restart_policy)
    if spec.network.enable_dns_hostnames:
        builder.spec["subdomain"] = names.subdomain(meta.name, spec)
    for name in sorted(mounted_volumes(own) & {t.metadata.name for t in spec.claim_templates}):
        claim = {"claimName": names.claim_name(meta.name, name)}
        builder.add("volumes", {"name": name, "persistentVolumeClaim": claim})
    placement = names.placement(meta, replicated)
    if placement:
        _keep_apart(builder, placement[names.EXCLUSIVE_TOPOLOGY])
    labels = {names.JOBSET_NAME: meta.name, names.REPLICATED_JOB_NAME: replicated.name}
    labelled = TemplateMeta(own.metadata.labels | labels, own.metadata.annotations | placement)
    return Template(labelled).with_spec(builder.spec)


def mounted_volumes(template: Template) -> set[str]:
    spec = template.whole_spec()
    containers = (each for kind in ALL for each in spec.get(kind, ()))
    return {mount.get("name") for each in containers for mount in each.get("volumeMounts", ())}


def rank_labels(meta: Meta, spec: JobSetSpec, replicated: ReplicatedJob) -> tuple[RankLabel, ...]:
    size, earlier = (
        replicated.job.size,
        spec.replicated_jobs[: spec.replicated_jobs.index(replicated)],
    )
    in_group = (each for each in earlier if each.group_name == replicated.group_name)
    jobs = tuple(names.job_name(meta.name, replicated.name, i) for i in range(replicated.replicas))
    labels = (
        RankLabel(keys.RANK),  # no label of JobSet's tells all the pods of a role apart
        RankLabel(names.JOB_INDEX, step=size),
        RankLabel(f"{PREFIX}job-global-index", sum(each.replicas for each in earlier), size),
        RankLabel(f"{PREFIX}job-group-index", sum(each.replicas for each in in_group), size),
        _job_key(meta, replicated, size),
        RankLabel("batch.kubernetes.io/job-name", step=size, values=jobs),
        RankLabel("job-name", step=size, values=jobs),
    )
    index = RankLabel(INDEX, period=size)
    return (*labels, index) if replicated.job.is_indexed else labels


def queued_rank_labels(meta: Meta, replicated: ReplicatedJob) -> tuple[RankLabel, ...]:
    """Under the JobSet controller, where a pod's rank follows from its two indexes."""
    size = replicated.job.at_once
    if not (replicated.job.is_indexed and size):
        return ()
    if replicated.replicas == 1:
        indexes: tuple[RankLabel, ...] = (RankLabel(INDEX),)
    else:
        indexes = RankLabel(names.JOB_INDEX, step=size), RankLabel(INDEX, period=size)
    is_exclusive = names.placement(meta, replicated) and replicated.replicas <= MOST_PODS_AT_ONCE
    return (*indexes, _job_key(meta, replicated, size)) if is_exclusive else indexes


def _job_key(meta: Meta, replicated: ReplicatedJob, size: int) -> RankLabel:
    jobs = (names.job_name(meta.name, replicated.name, i) for i in range(replicated.replicas))
    job_keys = (f"{meta.namespace}/{job}".encode() for job in jobs)
    hashes = tuple(hashlib.sha1(key, usedforsecurity=False).hexdigest() for key in job_keys)
    return RankLabel(names.JOB_KEY, step=size, values=hashes)


def pod_builder(
    meta: Meta, spec: JobSetSpec, templates: Mapping[str, Template], state: JobState
) -> Callable[[ReplicaId], Json]:
    by_name = {each.name: each for each in spec.replicated_jobs}
    specs = {name: each.whole_spec() for name, each in templates.items()}
    by_rank = {name: ByRank(rank_labels(meta, spec, each)) for name, each in by_name.items()}
    shared = {name: _shared_labels(meta, spec, each, state) for name, each in by_name.items()}

    def build(replica: ReplicaId) -> Json:
        role, own = replica.role, templates[replica.role].metadata
        job_index, pod_index = divmod(replica.rank, by_name[role].job.size)
        restarts = state.partitions.get(PartitionId(role, job_index), FRESH).restarts
        labels = shared[role] | by_rank[role].labels_of(replica.rank)
        labels[f"{PREFIX}job-restart-attempt"] = str(restarts)
        annotations = {k: v for k, v in labels.items() if k.startswith(PREFIX) or k == INDEX}
        # Programs name their rendezvous after their Job's UID, which is new at each restart.
        run = f"{meta.uid}/{role}/{job_index}/{state.restarts}/{restarts}"
        labels["controller-uid"] = labels[BATCH_JOB_UID] = str(uuid.uuid5(uuid.NAMESPACE_OID, run))
        builder = PodSpecBuilder(specs[role])
        if by_name[role].job.is_indexed:
            builder.spec["hostname"] = names.host_name(meta.name, role, job_index, pod_index)
            builder.default_env({"JOB_COMPLETION_INDEX": pod_index}, ALL)
        metadata = {"labels": own.labels | labels, "annotations": own.annotations | annotations}
        return {"metadata": metadata, "spec": builder.spec}

    return build


def _shared_labels(
    meta: Meta, spec: JobSetSpec, replicated: ReplicatedJob, state: JobState
) -> dict[str, str]:
    group = (each for each in spec.replicated_jobs if each.group_name == replicated.group_name)
    values = {
        "jobset-name": meta.name,
        "jobset-uid": meta.uid,
        "replicatedjob-name": replicated.name,
        "replicatedjob-replicas": replicated.replicas,
        "global-replicas": sum(each.replicas for each in spec.replicated_jobs),
        "group-name": replicated.group_name,
        "group-replicas": sum(each.replicas for each in group),
        "restart-attempt": state.restarts,
        "coordinator": names.coordinator(meta.name, spec),
    }
    return {PREFIX + key: str(value) for key, value in values.items() if value != ""}


def _keep_apart(builder: PodSpecBuilder, topology_key: str) -> None:
    """A Job's pods share one domain, which has no pod of another Job of any JobSet."""
    any_jobset = {"matchExpressions": [{"key": names.JOBSET_NAME, "operator": "Exists"}]}
    term = {"topologyKey": topology_key, "labelSelector": any_jobset}
    affinity = dict(builder.spec.get("affinity") or {})
    for sort, by in (("podAffinity", "matchLabelKeys"), ("podAntiAffinity", "mismatchLabelKeys")):
        own = affinity.get(sort) or {}
        affinity[sort] = own | {REQUIRED: [*own.get(REQUIRED, ()), term | {by: [names.JOB_KEY]}]}
    builder.spec["affinity"] = affinity
