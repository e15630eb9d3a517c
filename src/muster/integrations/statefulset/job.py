"""A queued StatefulSet. It is admitted for all its replicas, though they may come one by one.

Pods of one shape are one role, so a rolling update moves the charge a pod at a time. A pod that has
volume claims of its own is a role by itself, since those decide where it can go.
"""

from collections import Counter
from typing import NamedTuple

from msgspec import field
from msgspec.structs import replace

from muster.api import limits
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Meta, OwnerReference
from muster.api.k8s.pod import Pod, Template
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import MAX_POD_SETS, PodSet
from muster.api.podspec.pod_info import role_of
from muster.core import reasons
from muster.core.model.ranks import RankLabel
from muster.core.model.wait_reason import WaitReason
from muster.core.workload.info import Outcome
from muster.integrations.composed.headcount import Headcount, is_staying
from muster.integrations.composed.job import Parts
from muster.integrations.composed.key import JobKey
from muster.integrations.composed.roles import role_by_shape, template_of
from muster.integrations.integration import Claim, NewPod
from muster.integrations.serving import claims
from muster.integrations.serving import job as serving
from muster.integrations.statefulset.schema import StatefulSet

FRAMEWORK = "statefulset"
POD_INDEX = "apps.kubernetes.io/pod-index"
REVISION = "controller-revision-hash"


class StatefulSetJob(serving.ServingJob, kw_only=True):
    API_VERSION = StatefulSet.API_VERSION
    KIND = COMPOSITION = StatefulSet.KIND
    PLURAL = StatefulSet.PLURAL

    parent: StatefulSet = field(default_factory=StatefulSet)

    def total(self) -> int:
        """Less the pods that ran before it was queued, which join it as they are replaced."""
        if not serving.queue_of(self.parent):  # no new pod will be its own
            return sum(map(is_staying, self.pods))
        own = sum(pod.live and not pod.spec.is_gated for pod in self.pods)
        replicas, others = self.parent.spec.replicas, self.parent.status.ready_replicas - own
        # The status lags, and must not cost it the room of a pod that is being replaced.
        kept = sum(each.count for each in self._stored_pod_sets().values()) * self.is_admitted()
        return min(max(replicas - max(others, 0), kept), replicas, self._most() + 1)

    def minimum(self) -> int:
        return 1 if self.is_admitted() else max(self.total(), 1)

    def admits_early(self) -> bool:
        return True

    def outcome(self) -> Outcome | None:
        return None

    def validate(self) -> None:
        what = "replicas with claims" if self.parent.spec.volume_claim_templates else "replicas"
        limits.require_at_most(self._most(), self.parent.spec.replicas, "it has", what)

    def paused(self) -> bool:
        """Only once its pods are gone, which Kubernetes stops in their order."""
        return not (self.parent.spec.replicas or any(pod.live for pod in self.pods))

    def wait_reason(self) -> WaitReason | None:
        return reasons.scaled_to_zero() if self.paused() else super().wait_reason()

    def is_ready(self) -> bool:
        return not self.parent.spec.replicas or super().is_ready()

    def is_outdated(self, pod: Pod) -> bool:
        """Kubernetes updates no pod while one is not ready, even if the update would let it fit."""
        latest = self.parent.revision_for(int(claims.ordinal_of(pod.metadata.name) or 0))
        is_old = latest not in ("", pod.metadata.labels.get(REVISION, latest))
        return is_old or super().is_outdated(pod)

    def headcount(self) -> Headcount:
        return _plan(self).heads

    def pod_sets(self) -> tuple[PodSet, ...]:
        """With no pods it keeps those that it had, since a Workload must have some."""
        return super().pod_sets() or tuple(self._stored_pod_sets().values())

    def templates(self) -> dict[str, Template]:
        return _plan(self).foreseen | super().templates()

    def own_claims(self) -> dict[str, Json]:
        templates = self.parent.spec.volume_claim_templates
        return claims.claims_of(templates, self.parent.pod_names(MAX_POD_SETS if templates else 0))

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        spec = self.parent.spec
        return () if spec.volume_claim_templates else (RankLabel(POD_INDEX, spec.ordinals.start),)

    def template_name(self, pod_set: PodSet) -> str:
        """In a rolling update, the new pods join the old ones."""
        return FRAMEWORK

    def why_no_slices(self) -> str:
        return super().why_no_slices() if self.parent.spec.volume_claim_templates else ""

    def rank_of(self, pod: Pod) -> str:
        return claims.ordinal_of(pod.metadata.name)

    def workload_owners(self) -> tuple[OwnerReference, ...]:
        return (replace(self.parent.reference(), controller=True),)

    def _most(self) -> int:
        return claims.most_pods(has_claims=bool(self.parent.spec.volume_claim_templates))


class _Plan(NamedTuple):
    heads: Headcount
    foreseen: dict[str, Template]  # of the roles whose pods are yet to come


@per_version
def _plan(job: StatefulSetJob) -> _Plan:
    members = sorted(filter(is_staying, job.pods), key=lambda pod: pod.spec.is_gated)
    roles, foreseen = list(map(role_of, members)), {}
    stored = Counter({role: each.count for role, each in job._stored_pod_sets().items()})
    # While it is admitted, a missing pod keeps its room. Otherwise the newest pod knows best.
    kept = stored - Counter(roles) if job.is_admitted() or not members else Counter()
    vacancies = max(job.total() - len(members), 0)
    model = members[-1] if members else None
    if not job.parent.spec.volume_claim_templates:
        usual = [role_of(model)] if model else list(stored)[:1]
        roles += [*kept.elements(), *usual * vacancies][:vacancies]
    else:
        by_ordinal = {claims.ordinal_of(role): role for role in kept}
        present = {pod.metadata.name for pod in members}
        missing = [name for name in job.parent.pod_names(MAX_POD_SETS) if name not in present]
        # If some of its pods are not its own yet, it keeps the room that it has before any other.
        missing.sort(key=lambda name: claims.ordinal_of(name) not in by_ordinal)
        for name in missing[:vacancies]:
            if role := by_ordinal.get(claims.ordinal_of(name)):
                roles.append(role)
            elif model:
                pod = _sibling(job, model, name)
                roles.append(role := role_by_claims(pod))
                foreseen[role] = template_of([pod])
    return _Plan(
        Headcount(members, [], Counter(roles), Counter(roles[: job.minimum()]), Counter()), foreseen
    )


def _sibling(job: StatefulSetJob, model: Pod, name: str) -> Pod:
    """The pod of this name, if it will be like `model` was before that was placed."""
    stored = job._stored_pod_sets().get(role_of(model))
    before = model.spec if model.spec.is_gated or not stored else stored.template.pod_spec()
    own = claims.claims_of(job.parent.spec.volume_claim_templates, [name])
    spec = claims.with_claims(claims.without_claims_of(model.metadata.name, before), own)
    labels = stored.template.metadata.labels if stored else model.metadata.labels
    return Pod(spec, metadata=Meta(name, labels=labels, annotations=model.metadata.annotations))


def role_by_claims(pod: Pod) -> str:
    name = pod.metadata.name
    shape = role_by_shape(replace(pod, spec=claims.without_claims_of(name, pod.spec)))
    ordinal = claims.has_own_claims(name, pod.spec) and claims.ordinal_of(name)
    return f"{shape}-{ordinal}" if ordinal else shape


def claim(new: NewPod) -> Claim | None:
    match new.owners:
        case [StatefulSet() as parent, *_]:
            return serving.claim_for(parent, FRAMEWORK)
    return None


def key_of(pod: Pod) -> JobKey | None:
    """It goes by the owner, and so finds the pods that Kueue started too."""
    meta, owner = pod.metadata, pod.metadata.controller
    if not (
        owner and (owner.api_version, owner.kind) == (StatefulSet.API_VERSION, StatefulSet.KIND)
    ):
        return None
    is_claimed = meta.annotations.get(kueue.SUSPENDING_PARENT) == FRAMEWORK
    return (
        JobKey(owner.kind, meta.namespace, owner.name, owner.name, owner.uid)
        if is_claimed
        else None
    )


def compose(parts: Parts) -> StatefulSetJob | None:
    """It is over when the StatefulSet is deleted, or has lost its label and its last queued pod."""
    parent = parts.parent
    if parent is None or parent.metadata.deleting or parent.metadata.uid != parts.uid:
        return None
    is_queued = parts.pods or serving.queue_of(parent)
    return StatefulSetJob.with_parents_labels(parts) if is_queued else None
