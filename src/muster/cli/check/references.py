"""Finding the object that a job is made from, such as a TrainJob's runtime."""

from collections.abc import Iterable, Mapping

import msgspec

from muster.api.k8s.meta import Object, reader
from muster.integrations.interface import GenericJob
from muster.integrations.trainer import built_in
from muster.integrations.trainer.runtime import ClusterTrainingRuntime


class Sources:
    """Files are applied to a cluster that has the built-in runtimes, and to any namespace."""

    def __init__(
        self,
        objects: Iterable[Object],
        *,
        in_files: bool = False,
        mappings: Mapping[str, str] | None = None,
    ) -> None:
        """`mappings` are those of device classes, if the controller's settings are known."""
        self.in_files, self.mappings = in_files, mappings
        bodies = map(msgspec.json.encode, built_in.runtimes() if in_files else ())
        self._by_name: dict[tuple[type[Object], str], dict[str, Object]] = {}
        for each in (*map(reader(ClusterTrainingRuntime), bodies), *objects):
            namespace = each.metadata.namespace if each.NAMESPACED else ""
            self._by_name.setdefault((type(each), each.metadata.name), {})[namespace] = each

    def resolve(self, job: GenericJob) -> GenericJob:
        """The job as it is, if what it names is not there."""
        if not (named := job.unresolved()):
            return job
        source = self.find(named.kind, named.namespace, named.name)
        return job.resolved(source) if source else job

    def find(self, kind: type[Object], namespace: str, name: str) -> Object | None:
        found = self._by_name.get((kind, name), {})
        any_one = None if namespace else next(iter(found.values()), None)
        return found.get(namespace) or found.get("") or any_one

    def names(self, kind: type[Object]) -> list[str]:
        return [name for each, name in self._by_name if each is kind]
