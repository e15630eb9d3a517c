"""Which of a cluster's objects depend on an incumbent. An owner is listed in place of its parts."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from muster.api.k8s.meta import Json
from muster.integrations.integration import Incumbent
from muster.migration.plan.dependencies import Dependency, Scope, dependencies, is_queued

_ENDINGS = ("complete", "completed", "succeed", "succeeded", "failed", "finished")
# Where pods, RayJobs and SparkApplications say that they have ended.
_PHASES = (("phase",), ("jobDeploymentStatus",), ("applicationState", "state"))


class Summary(NamedTuple):
    """All that is kept of an object, of which a cluster may have very many."""

    uid: str
    kind: str
    title: str
    owner: str  # the UID of its controller
    ended: bool
    queued: bool
    dependencies: list[Dependency]


class Dependent(NamedTuple):
    kind: str
    title: str
    dependency: Dependency  # the first on that incumbent


def summarize(body: Json, scope: Scope) -> Summary:
    meta, kind = body["metadata"], body["kind"]
    owner = next((o for o in meta.get("ownerReferences", ()) if o.get("controller")), Json())
    ended = "deletionTimestamp" in meta or _has_ended(body.get("status"))
    # A Deployment keeps the ReplicaSets of templates that it no longer has.
    is_revision = (kind, owner.get("kind")) == ("ReplicaSet", "Deployment")
    return Summary(
        meta["uid"],
        kind,
        f"{kind} {'/'.join(filter(None, (meta.get('namespace'), meta['name'])))}",
        owner.get("uid", ""),
        ended,
        is_queued(body, scope),
        [] if ended or is_revision else dependencies(body, scope, stored=True),
    )


def dependents(summaries: Iterable[Summary]) -> Iterator[Dependent]:
    by_uid = {each.uid: each for each in summaries}
    for each in by_uid.values():
        firsts = {dependency.on: dependency for dependency in reversed(each.dependencies)}
        for incumbent, dependency in firsts.items():
            if not any(_stands_for(owner, incumbent) for owner in _owners(each, by_uid)):
                yield Dependent(each.kind, each.title, dependency)


def _stands_for(owner: Summary, incumbent: Incumbent) -> bool:
    """A job that muster runs stands for its parts too, since muster replaces them."""
    return owner.queued or any(d.on is incumbent for d in owner.dependencies)


def _owners(part: Summary, by_uid: dict[str, Summary]) -> list[Summary]:
    """Nothing stops objects from owning each other. Then each stands for itself."""
    found: dict[str, Summary] = {}
    while owner := by_uid.get(part.owner):
        if owner.uid in found:
            return []
        found[owner.uid] = part = owner
    return list(found.values())


def _has_ended(status: Any) -> bool:
    words = [_dig(status, path) for path in _PHASES]
    if isinstance(conditions := _dig(status, ("conditions",)), list):
        words += (_dig(c, ("type",)) for c in conditions if _dig(c, ("status",)) == "True")
    return any(str(word).lower() in _ENDINGS for word in words)


def _dig(value: Any, path: tuple[str, ...]) -> Any:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value
