"""Random scenarios. Amounts are small whole numbers, so that gangs contend and shares tie."""

import copy
import random
from typing import TypeVar

from benchmarks.kueue_parity.scenario import Edit, Finish, Scenario, Step, Submit, manifest, name_of
from muster.kube.resource import Json

STEPS = 16
GPU = "example.com/gpu"
_SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}
_ACCELERATOR = {"key": "accelerator", "value": "true", "effect": "NoSchedule"}
_FLAVORS: dict[str, Json] = {
    "plain": {},
    "east": {"nodeLabels": {"zone": "east"}},
    "spot": {"nodeLabels": {"zone": "west"}, "nodeTaints": [_SPOT]},
    "fast": {"nodeLabels": {"model": "fast"}, "nodeTaints": [_ACCELERATOR]}
    | {"tolerations": [_ACCELERATOR]},
    "slow": {"nodeLabels": {"model": "slow", "zone": "east"}},
}
FLAVORS = [manifest("ResourceFlavor", name, spec) for name, spec in _FLAVORS.items()]
# The parent of each cohort, by its place in the list.
_TREES: list[list[int | None]] = [[], [None], [None], [None], [None, 0], [None, 0, 0], [None, 0, 1]]
_T = TypeVar("_T")


def generate(seed: int, number: int) -> Scenario:
    """Depends on these two alone, so that one scenario can be replayed without the others."""
    return _Generator(f"s{number}", number % 3 == 2, random.Random(f"{seed}/{number}")).run()


class _Generator:
    def __init__(self, name: str, fair: bool, rng: random.Random) -> None:
        self._name, self._fair, self._rng = name, fair, rng
        resources = self._one(["cpu"], ["cpu"], ["cpu"], ["cpu", "memory"], ["cpu", "pods"])
        self._groups = [(resources, rng.sample(["plain", "east", "spot"], self._one(1, 2, 3)))]
        if self._maybe(0.3):
            self._groups.append(([GPU], rng.sample(["fast", "slow"], self._one(1, 2))))
        self._queues: list[Json] = []
        self._live: list[str] = []

    def run(self) -> Scenario:
        parents = self._one(*_TREES)
        cohorts = [f"{self._name}-c{index}" for index in range(len(parents))]
        for name, parent in zip(cohorts, parents, strict=True):
            if len(cohorts) > 1 or self._maybe(0.5):  # or else it exists by being named
                self._add_cohort(name, "" if parent is None else cohorts[parent])
        for index in range(self._one(2, 3, 3, 4) if cohorts else 1):
            self._add_queue(f"{self._name}-q{index}", self._one(*cohorts or [""]))
        queues = tuple(self._queues)
        return Scenario(self._name, self._fair, queues, tuple(map(self._step, range(STEPS))))

    def _one(self, *options: _T) -> _T:
        return self._rng.choice(options)

    def _maybe(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _add_cohort(self, name: str, parent: str) -> None:
        spec = self._weight() | ({"parentName": parent} if parent else {})
        if self._maybe(0.5):
            spec["resourceGroups"] = self._resource_groups(most=3, limits=bool(parent))
        self._queues.append(manifest("Cohort", name, spec))

    def _add_queue(self, name: str, cohort: str) -> None:
        spec = {
            "namespaceSelector": {},
            "queueingStrategy": "StrictFIFO" if self._maybe(0.25) else "BestEffortFIFO",
            "resourceGroups": self._resource_groups(most=5, limits=bool(cohort)),
            "preemption": self._preemption(),
            "flavorFungibility": self._fungibility(),
            "stopPolicy": "None",
        }
        spec |= self._weight() | ({"cohortName": cohort} if cohort else {})
        self._queues.append(manifest("ClusterQueue", name, spec))
        self._queues.append(
            manifest("LocalQueue", name, {"clusterQueue": name, "stopPolicy": "None"})
        )

    def _weight(self) -> Json:
        weight = self._one("0", "500m", "1", "2", "3")
        return {"fairSharing": {"weight": weight}} if self._fair and self._maybe(0.5) else {}

    def _resource_groups(self, most: int, limits: bool) -> list[Json]:
        return [
            {
                "coveredResources": resources,
                "flavors": [
                    {"name": name, "resources": [self._quota(r, most, limits) for r in resources]}
                    for name in self._rng.sample(flavors, len(flavors))
                ],
            }
            for resources, flavors in self._groups
        ]

    def _quota(self, resource: str, most: int, limits: bool) -> Json:
        nominal = self._rng.randint(0 if limits else 2, most)
        quota = {"name": resource, "nominalQuota": nominal}
        if limits and self._maybe(0.25):
            quota["borrowingLimit"] = self._rng.randint(0, 4)
        if limits and self._maybe(0.2):
            quota["lendingLimit"] = self._rng.randint(0, nominal)
        return quota

    def _preemption(self) -> Json:
        policy: Json = {
            "withinClusterQueue": self._one("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
            "reclaimWithinCohort": self._one("Never", "LowerPriority", "Any", "Any"),
        }
        if policy["reclaimWithinCohort"] != "Never" and not self._fair and self._maybe(0.4):
            threshold = self._one({}, {"maxPriorityThreshold": self._one(0, 1)})
            policy["borrowWithinCohort"] = {"policy": "LowerPriority", **threshold}
        return policy

    def _fungibility(self) -> Json:
        policy = {
            when: self._one("MayStopSearch", "TryNextFlavor")
            for when in ("whenCanBorrow", "whenCanPreempt")
        }
        if set(policy.values()) == {"TryNextFlavor"}:
            policy["preference"] = self._one("BorrowingOverPreemption", "PreemptionOverBorrowing")
        return policy

    def _step(self, index: int) -> Step:
        if index > 4 and self._maybe(0.15):
            return self._edit()
        if index > 4 and self._live and self._maybe(0.22):
            return Finish(self._live.pop(self._rng.randrange(len(self._live))))
        self._live.append(f"{self._name}-w{index:02}")
        queue = self._one(*(name_of(q) for q in self._queues if q["kind"] == "LocalQueue"))
        pod_sets = [self._pod_set(f"p{n}") for n in range(self._one(1, 1, 1, 1, 2))]
        if pod_sets[-1]["count"] > 1 and self._maybe(0.3):
            pod_sets[-1]["minCount"] = self._rng.randrange(1, pod_sets[-1]["count"])
        spec = {"queueName": queue, "priority": self._one(0, 0, 1, 2, 3), "podSets": pod_sets}
        return Submit(manifest("Workload", self._live[-1], spec))

    def _pod_set(self, name: str) -> Json:
        requests = {"cpu": self._one("500m", "1", "1", "1", "2", "3")}
        for resource in ("memory", GPU):
            if any(resource in resources for resources, _ in self._groups) and self._maybe(0.6):
                requests[resource] = "0" if self._maybe(0.01) else self._one("1", "1", "2")
        pod: Json = {
            "containers": [{"name": "main", "image": "none", "resources": {"requests": requests}}]
        }
        if self._maybe(0.7):
            pod["tolerations"] = [_SPOT]
        if self._maybe(0.12):
            pod["nodeSelector"] = self._one({"zone": "east"}, {"zone": "west"}, {"model": "fast"})
        elif self._maybe(0.06):
            rule = {"key": "zone", "operator": self._one("In", "NotIn"), "values": ["east"]}
            terms = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
            pod["affinity"] = {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}
            }
        return {"name": name, "count": self._one(1, 1, 1, 2, 2, 3, 4), "template": {"spec": pod}}

    def _edit(self) -> Edit:
        stopped = [q for q in self._queues if q["spec"].get("stopPolicy", "None") != "None"]
        editable = [q for q in self._queues if q["spec"].keys() & {"stopPolicy", "resourceGroups"}]
        old = self._one(*stopped or editable)
        new = self._queues[self._queues.index(old)] = copy.deepcopy(old)
        spec = new["spec"]
        if stopped:
            spec["stopPolicy"] = "None"
        elif new["kind"] == "LocalQueue" or ("stopPolicy" in spec and self._maybe(0.3)):
            spec["stopPolicy"] = self._one("Hold", "HoldAndDrain")
        else:
            limits = bool(spec.keys() & {"cohortName", "parentName"})
            spec["resourceGroups"] = self._resource_groups(most=6, limits=limits)
        return Edit(new)
