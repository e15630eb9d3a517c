"""Random devices and claims. Those of one seed have drivers of their own."""

import random

from tests.support import manifests
from tests.support.claims import (
    claim_template,
    device,
    device_class,
    exactly,
    first_available,
    partitioned,
    resource_claim,
    resource_slice,
    selecting,
)

CONDITIONS = (
    "it.model == 'big'",
    "it.model.upperAscii().matches('^SM.*')",
    "has(it.ecc) && it.ecc",
    "it.bus in [0, 2] || it.driver.isGreaterThan(semver('1.9.0'))",
    "cel.bind(g, it, g.?ecc.orValue(true) && g.bus != 1)",
    "device.capacity[device.driver].memory.compareTo(quantity('40Gi')) >= 0",
)


class DeviceCases:
    def __init__(self, seed):
        self.namespace = name = f"devices-{seed}"
        self._rng = rng = random.Random(seed)
        self._gpus, self._big, self.nics = (f"{each}.{name}" for each in ("gpu", "big", "nic"))
        self._extended = f"{self._gpus}/gpu"
        # If a taint or a constraint rules a partition out, kube-scheduler forgets to give back its
        # counters until it is done with that pod. So partitions come with neither.
        self._has_partitions = self._chance(0.35)
        self.nodes = [
            manifests.node(
                f"{name}-n{n}",
                {"cpu": rng.choice([2, 4, 16])},
                {"seed": name, f"{name}/rack": rng.choice("xy")},
            )
            for n in range(rng.randint(2, 4))
        ]
        big = device_class(self._big, self._gpus)
        big["spec"]["selectors"] += selecting(CONDITIONS[0], self._gpus)["selectors"]
        self.objects = [
            device_class(self._gpus, self._gpus, extendedResourceName=self._extended),
            big,
            device_class(self.nics, self.nics),
            *(self._local(node["metadata"]["name"]) for node in self.nodes),
            *(self._attached(rack) for rack in "xy"),
        ]

    def gang(self, name):
        """For each role, its count, its claims, and what it requests."""
        rng = self._rng
        shared = [resource_claim(f"{name}-shared", self._request())] * self._chance(0.15)
        roles = []
        for _ in range(rng.choice([1, 1, 1, 2])):
            if self._chance(0.1):
                roles.append((rng.randint(1, 3), [], {"cpu": 1, self._extended: rng.randint(1, 2)}))
                continue
            own = [self._template() for _ in range(rng.choice([0 if shared else 1, 1, 1, 1, 2]))]
            roles.append((rng.randint(1, 3), own + shared, {"cpu": 1}))
        return roles

    def _chance(self, probability):
        return self._rng.random() < probability

    def _gpu(self, model, fields=None):
        rng = self._rng
        fields = dict(fields or {}, capacity={"memory": {"value": rng.choice(["24Gi", "80Gi"])}})
        if self._chance(0.08) and "consumesCounters" not in fields:
            fields["taints"] = [{"key": "hot", "effect": rng.choice(["NoSchedule", "NoExecute"])}]
        version = {"version": rng.choice(["1.2.3", "1.10.0"])}
        optional = {"ecc": self._chance(0.7)} if self._chance(0.7) else {}
        return device(fields, model=model, bus=rng.randint(0, 2), driver=version, **optional)

    def _local(self, node):
        rng = self._rng
        models = rng.choice([["big"], ["small"], ["big", "small"]])
        if self._has_partitions and self._chance(0.7):
            spec = partitioned(8, *(rng.choice([1, 1, 2, 4]) for _ in range(8)))
            parts = ({"consumesCounters": each["consumesCounters"]} for each in spec["devices"])
            spec["devices"] = [self._gpu(rng.choice(models), each) for each in parts]
        else:
            spec = {"devices": [self._gpu(rng.choice(models)) for _ in range(rng.randint(2, 10))]}
        return resource_slice(node, driver=self._gpus, **spec)

    def _attached(self, rack):
        key = f"{self.namespace}/rack"
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [rack]}]}
        where, count = {"nodeSelector": {"nodeSelectorTerms": [term]}}, self._rng.randint(1, 6)
        if self._chance(0.3):
            return resource_slice(rack, [where] * count, self.nics, perDeviceNodeSelection=True)
        return resource_slice(rack, count, self.nics, **where)

    def _exactly(self, odds_of_all=0.08):
        rng = self._rng
        if self._chance(0.15):
            return exactly(rng.choice([1, 1, 2]), self.nics)
        fields = selecting(rng.choice(CONDITIONS), self._gpus) if self._chance(0.35) else {}
        if self._chance(0.3):
            fields["tolerations"] = [{"key": "hot", "operator": "Exists"}]
        count = None if self._chance(odds_of_all) else rng.choice([1, 1, 1, 2, 3])
        return exactly(count, self._big if self._chance(0.2) else self._gpus, **fields)

    def _request(self):
        """kube-scheduler 1.34 gives fewer than all to an `All` that is not the first choice."""
        is_list = self._chance(0.15)
        return first_available(self._exactly(), self._exactly(0)) if is_list else self._exactly()

    def _template(self):
        requests = [self._request() for _ in range(self._rng.choice([1, 1, 1, 2]))]
        # kube-scheduler takes a constraint that `All` cannot meet for an error, and says nothing.
        is_bound = self._chance(0.3) and "All" not in str(requests) and not self._has_partitions
        return claim_template("own", *requests, same=f"{self._gpus}/bus" * is_bound)
