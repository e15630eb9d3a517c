"""Reading a Deployment, a StatefulSet or a LeaderWorkerSet as the job that its first pod begins."""

import msgspec
from msgspec.structs import replace

from muster.api.k8s.meta import Json, Object, reader
from muster.api.k8s.pod import Pod, SchedulingGate
from muster.api.kueue import constants as kueue
from muster.api.schema import validate
from muster.integrations.composed.compose import compose_all
from muster.integrations.composed.job import ComposedJob
from muster.integrations.deployment.job import Deployment, ReplicaSet
from muster.integrations.integration import NewPod
from muster.integrations.leaderworkerset import schema as lws
from muster.integrations.registry import COMPOSITIONS, LABELLED_PARENTS, POD_HOOKS

_OF_THE_FIRST_LEADER = {lws.GROUP_INDEX: "0", lws.WORKER_INDEX: "0"}


def composed_job(body: Json) -> ComposedJob | None:
    """None for an object of another kind, or one that has no queue label."""
    if not (kind := LABELLED_PARENTS.get((str(body.get("apiVersion")), str(body.get("kind"))))):
        return None
    stored = validate.as_stored({}, body)
    parent = reader(kind)(msgspec.json.encode(stored))
    parent.metadata = replace(parent.metadata, uid="parent", resource_version="")
    pod = _first_pod(parent, stored)
    owners = [ReplicaSet(), parent] if kind is Deployment else [parent]
    new = NewPod(pod, owners, named={kind: parent})
    if not (claim := next(filter(None, (hook.claim(new) for hook in POD_HOOKS)), None)):
        return None
    pod.metadata.labels.update(claim.labels)
    pod.metadata.annotations.update(claim.annotations)
    return next(iter(compose_all(COMPOSITIONS, [pod], (), [parent]).jobs), None)


def _first_pod(parent: Object, stored: Json) -> Pod:
    spec = _part(stored, "spec")
    group = _part(spec, "leaderWorkerTemplate")
    written = _part(spec, "template") or _part(group, "leaderTemplate", "workerTemplate")
    pod = reader(Pod)(msgspec.json.encode(written))
    meta = replace(
        parent.metadata,
        name=parent.metadata.name + ("" if isinstance(parent, Deployment) else "-0"),
        uid="pod",
        labels=pod.metadata.labels | (_OF_THE_FIRST_LEADER if group else {}),
        annotations=pod.metadata.annotations,
        owner_references=(replace(parent.reference(), controller=True),),
    )
    gates = (*pod.spec.scheduling_gates, SchedulingGate(kueue.ADMISSION_GATE))
    return Pod(replace(pod.spec, scheduling_gates=gates), metadata=meta)


def _part(body: Json, *names: str) -> Json:
    """The first of these fields that is a mapping."""
    return next((body[name] for name in names if isinstance(body.get(name), dict)), {})
