"""One group of a queued LeaderWorkerSet: a leader and its workers, which start together.

Under `LeaderReady` or `exclusive-topology` the workers are created only once the leader has a node,
so the group is admitted on their template. The real workers correct that, as a batch Job's pods
correct its dry run.
"""

import contextlib
from collections import Counter

from msgspec import field
from msgspec.structs import replace

from muster.api import limits
from muster.api.errors import BadField
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Meta, Object
from muster.api.k8s.pod import Pod, PodSpec, Template
from muster.api.k8s.selectors import (
    Affinity,
    LabelSelector,
    PodAffinity,
    PodAffinityTerm,
    Toleration,
)
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet
from muster.api.podspec.pod_info import role_of
from muster.core.model.ranks import RankLabel
from muster.core.model.wait_reason import WaitReason
from muster.core.workload.info import Outcome
from muster.integrations.composed.headcount import Headcount, is_staying
from muster.integrations.composed.job import Parts
from muster.integrations.composed.key import JobKey
from muster.integrations.composed.roles import template_of
from muster.integrations.integration import Claim, NewPod
from muster.integrations.leaderworkerset import schema as lws
from muster.integrations.leaderworkerset.schema import LeaderWorkerSet
from muster.integrations.serving import claims
from muster.integrations.serving import job as serving

FRAMEWORK = "leaderworkerset.x-k8s.io/leaderworkerset"
LEADER, WORKER = "leader", "worker"
_OF_THE_GROUP = (lws.NAME, lws.GROUP_INDEX, lws.GROUP_KEY, lws.REVISION)


class Group(serving.ServingJob, kw_only=True):
    API_VERSION = LeaderWorkerSet.API_VERSION
    KIND = COMPOSITION = LeaderWorkerSet.KIND
    PLURAL = LeaderWorkerSet.PLURAL

    parent: LeaderWorkerSet = field(default_factory=LeaderWorkerSet)

    def total(self) -> int:
        """A group keeps the size with which its leader was created."""
        leader, size = self._leader(), None
        with contextlib.suppress(BadField):
            size = leader and kueue.whole_number(
                leader.metadata.annotations, lws.SIZE, "annotation"
            )
        return max(min(size or self._template().size, self._most() + 1), 1)

    def admits_early(self) -> bool:
        return self.parent.spec.startup_policy == "LeaderReady" or bool(self._exclusive())

    def has_independent_pods(self) -> bool:
        return False

    def outcome(self) -> Outcome | None:
        return None

    def validate(self) -> None:
        self.parent.require_readable()
        self._template().worker_template.pod_spec()
        limits.require_at_most(self._most(), self.total(), "each of its groups has", "pods")
        if lws.SUBGROUP_EXCLUSIVE in self.parent.metadata.annotations:
            raise BadField(
                f"muster cannot give each subgroup a domain to itself; remove the annotation"
                f" {lws.SUBGROUP_EXCLUSIVE}, and keep the workers' subgroups together with"
                f" {kueue.SLICE_TOPOLOGY}"
            )

    def is_ready(self) -> bool:
        """The workers of `LeaderReady` do not exist for as long as the leader takes to be ready."""
        members = self.headcount().members
        is_whole = len(members) >= (1 if self.admits_early() else self.total())
        return is_whole and all(pod.status.phase == "Running" for pod in members)

    def explained(self, reason: WaitReason) -> WaitReason:
        spec = self.parent.spec
        limit = spec.rollout_strategy.rolling_update_configuration.max_unavailable
        if _index(self.key) < spec.replicas or not serving.allows_no_outage(limit, spec.replicas):
            return reason
        name = "spec.rolloutStrategy.rollingUpdateConfiguration.maxUnavailable"
        return serving.with_rollout_remedy(reason, name)

    def headcount(self) -> Headcount:
        return _headcount(self)

    def templates(self) -> dict[str, Template]:
        """What real workers have shown holds until the leader is of another revision."""
        known, leader = super().templates(), self._leader()
        revision = leader and leader.metadata.labels.get(lws.REVISION)
        present = set(map(role_of, self.headcount().members))
        for role, name in {role: name for name, role in self._roles().items()}.items():
            template = known.get(role)
            is_stale = (
                template and leader and template.metadata.labels.get(lws.REVISION) != revision
            )
            # An exclusive group's workers are tied to the domain that their last leader had.
            is_tied = role != LEADER and self._exclusive()
            is_outdated = is_tied or (is_stale and role not in present)
            if not template or (is_outdated and not self.is_admitted()):
                known[role] = self._foreseen(name)
        return known

    def own_claims(self) -> dict[str, Json]:
        return claims.claims_of(self._template().volume_claim_templates, self._roles())

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        return (RankLabel(lws.WORKER_INDEX, first=1),) if role == WORKER else ()

    def template_name(self, pod_set: PodSet) -> str:
        return LEADER if pod_set.name == LEADER and self._template().leader_template else WORKER

    def why_no_slices(self) -> str:
        if self._template().volume_claim_templates:
            return super().why_no_slices()
        return "its leader is placed apart from its workers; give it a leaderTemplate without them"

    def exclusive_level(self, role: str) -> str:
        return "" if role == LEADER else self._exclusive()

    def rank_of(self, pod: Pod) -> str:
        return claims.ordinal_of(pod.metadata.labels.get(lws.WORKER_INDEX, ""))

    def _roles(self) -> dict[str, str]:
        """The role of each pod that it should have, by the pod's name."""
        leader, has_claims = self.metadata.name, self._template().volume_claim_templates
        workers = range(1, self.total())
        roles = {f"{leader}-{n}": f"{WORKER}-{n}" if has_claims else WORKER for n in workers}
        return {leader: LEADER} | roles

    def _foreseen(self, name: str) -> Template:
        """It tolerates every taint, since the API server may add any toleration to the real pod."""
        written, group = self._template().worker_template, self._leader()
        own = claims.claims_of(self._template().volume_claim_templates, [name])
        spec = claims.with_claims(written.pod_spec(), own)
        labels = group.metadata.labels if group else {}
        meta = Meta(
            labels=written.metadata.labels | {k: labels[k] for k in _OF_THE_GROUP if k in labels},
            annotations=written.metadata.annotations,
        )
        if (level := self._exclusive()) and (group_key := labels.get(lws.GROUP_KEY)):
            spec = _beside_leader(spec, level, group_key)
        tolerant = replace(spec, tolerations=(Toleration(operator="Exists"),))
        return template_of([Pod(tolerant, metadata=meta)])

    def _exclusive(self) -> str:
        return self.parent.metadata.annotations.get(lws.EXCLUSIVE, "")

    def _leader(self) -> Pod | None:
        return next((p for p in self.pods if is_staying(p) and role_of(p) == LEADER), None)

    def _template(self) -> lws.GroupTemplate:
        return self.parent.spec.leader_worker_template

    def _most(self) -> int:
        return claims.most_pods(has_claims=bool(self._template().volume_claim_templates))


@per_version
def _headcount(job: Group) -> Headcount:
    members = list(filter(is_staying, job.pods))
    roles = job._roles() | {pod.metadata.name: role_of(pod) for pod in members}
    counts = Counter(roles.values())
    return Headcount(members, [], counts, counts, Counter())


def _beside_leader(spec: PodSpec, level: str, group_key: str) -> PodSpec:
    """A real worker gets a selector for its leader's domain, which is not chosen yet."""
    affinity = spec.affinity or Affinity()
    own = affinity.pod_affinity or PodAffinity()
    term = PodAffinityTerm(level, LabelSelector(match_labels={lws.GROUP_KEY: group_key}))
    attracted = replace(own, required=(*own.required, term))
    return replace(spec, affinity=replace(affinity, pod_affinity=attracted))


def _index(key: JobKey) -> int:
    return int(claims.ordinal_of(key.name) or 0)


def role_in_group(pod: Pod) -> str:
    name = pod.metadata.name
    if pod.metadata.labels.get(lws.WORKER_INDEX) == "0":
        return LEADER
    ordinal = claims.has_own_claims(name, pod.spec) and claims.ordinal_of(name)
    return f"{WORKER}-{ordinal}" if ordinal else WORKER


def named_parent(pod: Pod) -> tuple[type[Object], str] | None:
    """A worker's owners lead there only through its leader, which may be going."""
    name = pod.metadata.labels.get(lws.NAME)
    return (LeaderWorkerSet, name) if name else None


def claim(new: NewPod) -> Claim | None:
    parent = new.named.get(LeaderWorkerSet)
    return serving.claim_for(parent, FRAMEWORK) if parent else None


def key_of(pod: Pod) -> JobKey | None:
    meta, parent = pod.metadata, serving.parent_name(pod, FRAMEWORK)
    is_leader = role_in_group(pod) == LEADER
    index = claims.ordinal_of(meta.name if is_leader else meta.labels.get(lws.GROUP_INDEX, ""))
    if not (parent and index):
        return None
    return JobKey(Group.COMPOSITION, meta.namespace, f"{parent}-{index}", parent)


def compose(parts: Parts) -> Group | None:
    """A group outlasts its pods while they are being replaced, and so keeps its admission."""
    parent = parts.parent
    if not isinstance(parent, LeaderWorkerSet) or parent.metadata.deleting:
        return None
    is_wanted = serving.queue_of(parent) and _index(parts.key) < parent.spec.replicas
    is_there = any(map(is_staying, parts.pods))
    return Group.with_parents_labels(parts) if is_wanted or is_there else None
