"""Finding the object that a job is made from, such as a TrainJob's runtime."""

from collections.abc import Iterable

import msgspec

from muster.api.k8s.meta import Object, reader
from muster.integrations.interface import GenericJob
from muster.integrations.trainer import built_in
from muster.integrations.trainer.runtime import ClusterTrainingRuntime


class Sources:
    """Files are applied to a cluster that has the built-in runtimes, and to any namespace."""

    def __init__(self, objects: Iterable[Object], *, in_files: bool = False) -> None:
        bodies = map(msgspec.json.encode, built_in.runtimes() if in_files else ())
        self._by_name: dict[tuple[type[Object], str], dict[str, Object]] = {}
        for each in (*map(reader(ClusterTrainingRuntime), bodies), *objects):
            namespace = each.metadata.namespace if each.NAMESPACED else ""
            self._by_name.setdefault((type(each), each.metadata.name), {})[namespace] = each

    def resolve(self, job: GenericJob) -> GenericJob:
        """The job as it is, if what it names is not there."""
        if not (named := job.unresolved()):
            return job
        found = self._by_name.get((named.kind, named.name), {})
        any_one = None if named.namespace else next(iter(found.values()), None)
        source = found.get(named.namespace) or found.get("") or any_one
        return job.resolved(source) if source else job

    def names(self, kind: type[Object]) -> list[str]:
        return [name for each, name in self._by_name if each is kind]
