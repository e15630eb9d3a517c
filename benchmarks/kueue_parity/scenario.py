"""A scenario, and what a controller made of each of its steps."""

from msgspec import Struct

from muster.kube.resource import Json

GROUP = "kueue.x-k8s.io/v1beta2"
NAMESPACE = "default"
MAX_EVICTIONS = 16  # in one step; a controller that gets there is going round in circles


class Submit(Struct, frozen=True, tag=True):
    workload: Json


class Finish(Struct, frozen=True, tag=True):
    name: str


class Edit(Struct, frozen=True, tag=True):
    queue: Json  # the whole ClusterQueue, LocalQueue or Cohort, as it is afterwards


Step = Submit | Finish | Edit


class Scenario(Struct, frozen=True):
    """One tree of queues. Every name in it starts with the scenario's, so many share a cluster."""

    name: str
    fair: bool
    queues: tuple[Json, ...]
    steps: tuple[Step, ...]

    def queues_after(self, count: int) -> list[Json]:
        """As they are once this many steps have been taken."""
        edits = (step.queue for step in self.steps[:count] if isinstance(step, Edit))
        return list({(q["kind"], name_of(q)): q for q in (*self.queues, *edits)}.values())


class Share(Struct, frozen=True):
    """What one pod set was admitted with."""

    count: int
    flavors: dict[str, str]


class Outcome(Struct, frozen=True):
    """What is compared, once a step has run its course."""

    admitted: dict[str, tuple[Share, ...]] = {}
    evicted: tuple[tuple[str, str], ...] = ()  # who and why, during the step, in order of name
    endless: bool = False


ENDLESS = Outcome(endless=True)


class Observation(Struct, frozen=True):
    """An outcome, and what the next step starts from."""

    outcome: Outcome
    seniority: tuple[str, ...] = ()  # the admitted, from the longest running to the newest
    displaced_by: dict[str, tuple[str, ...]] = {}
    decisions: tuple[str, ...] = ()  # in the order in which they were written, for the reader


Trace = list[Observation]


def manifest(kind: str, name: str, spec: Json) -> Json:
    where = {"namespace": NAMESPACE} if kind in ("LocalQueue", "Workload") else {}
    return {"apiVersion": GROUP, "kind": kind, "metadata": {"name": name, **where}, "spec": spec}


def name_of(stored: Json) -> str:
    return str(stored["metadata"]["name"])


def scenario_of(name: str) -> str:
    return name.partition("-")[0]
