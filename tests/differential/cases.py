"""Random nodes, pods and jobs. Those of one seed keep to their own namespace and nodes."""

import random

from muster.api.k8s.selectors import PREFERRED, REQUIRED
from muster.api.kueue.constants import MAIN
from muster.core.model.constraints import HOSTNAME, Toleration
from muster.core.model.queues import Flavor
from muster.integrations.batch.job import INDEX
from tests.differential.topology_cases import Requests
from tests.support import manifests, volcano
from tests.support.manifests import GPU, container

TASK, TASK_INDEX = "volcano.sh/task-spec", "volcano.sh/task-index"
APPS = ("db", "web")


class Cases:
    def __init__(self, seed):
        self.namespace = name = f"seed-{seed}"
        self._rng = rng = random.Random(seed)
        self._by_topology = seed % 3 == 0
        # Under `nodeAffinityPolicy: Ignore`, other seeds' nodes would be domains of a shared label.
        self._zone, self._rack, self._host = (f"{name}/{key}" for key in ("zone", "rack", "host"))
        self.nodes = [self._node(f"{name}-n{n}") for n in range(rng.randint(2, 6))]
        self._names = [node["metadata"]["name"] for node in self.nodes]
        self.pods = [self._pod(f"other-{n}") for n in range(rng.choice([0, 1, 2, 3]))]
        self.terminating = [pod["metadata"]["name"] for pod in self.pods if self._chance(0.2)]

    def flavor(self):
        labels = {"disk": "ssd"} if self._chance(0.1) else {}
        return Flavor("any", labels, tolerations=(Toleration("gpu"),) * self._chance(0.2))

    def job(self, name):
        """An Indexed Job, whose pods are gated, or a Volcano Job of up to three tasks."""
        rng = self._rng
        if self._chance(0.3):
            groups = [{"job": name}, {"job": name}, {"job": name, INDEX: "0"}]
            job = manifests.job(name, "q", pods=rng.randint(1, 6), completionMode="Indexed")
            job["spec"]["template"] = self._template(name, groups, INDEX)
        else:
            roles = "abc"[: rng.choice([1, 2, 2, 3])]
            groups = [{"job": name}, {"job": name, TASK_INDEX: "0"}]
            groups += ({"job": name, TASK: role} for role in roles)
            shared = self._pod_rules(groups, TASK_INDEX) if self._chance(0.3) else None
            tasks = (
                {
                    "name": role,
                    "replicas": rng.randint(1, 6 // len(roles)),
                    "template": self._template(name, groups, TASK_INDEX, shared),
                }
                for role in roles
            )
            job = volcano.vcjob(name, *tasks, local_queue="q")
        job["metadata"] |= {"namespace": self.namespace, "uid": f"{self.namespace}-{name}"}
        return job

    def requests(self, job):
        """What a job's roles ask of the topology. In two seeds of three there is none."""
        if not self._by_topology:
            return Requests()
        roles = [task["name"] for task in job["spec"].get("tasks", ())] or [MAIN]
        return Requests.draw(job["metadata"]["uid"], self._zone, self._rack, roles)

    def _chance(self, probability):
        return self._rng.random() < probability

    def _some(self, probability, draw):
        """Usually none, and at most two."""
        return [draw() for _ in range(self._chance(probability) * self._rng.choice([1, 1, 1, 2]))]

    def _node(self, name):
        rng = self._rng
        optional = {
            self._zone: rng.choice("abc"),
            self._rack: rng.choice("xy"),
            "disk": rng.choice(["ssd", "ssd", "hdd"]),
            "generation": str(rng.randint(1, 4)),
        }
        labels = {key: value for key, value in optional.items() if self._chance(0.95)}
        labels |= {"seed": self.namespace, self._host: name}
        size = {
            "cpu": rng.choice([6, 10, 16, 24]),
            "memory": f"{rng.choice([12, 32])}Gi",
            "pods": rng.choice([5, 110, 110, 110]),
            GPU: rng.choice([0, 5, 7, 8, 8]),
        }
        effects = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
        keys = [key for key in ("gpu", "spot") if self._chance(0.1)]
        taints = [{"key": key, "value": "yes", "effect": rng.choice(effects)} for key in keys]
        return manifests.node(name, size, labels, taints=taints, unschedulable=self._chance(0.06))

    def _pod(self, name):
        spec = {"nodeName": self._rng.choice(self._names), "containers": [self._container()]}
        if self._chance(0.3):
            term = self._term([{TASK: "a"}, {TASK_INDEX: "1"}, {INDEX: "1"}], None)
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        labels = {"app": self._rng.choice(APPS)}
        return manifests.manifest("v1", "Pod", name, labels=labels, spec=spec)

    def _container(self, name="main", most=3):
        rng = self._rng
        requests = {
            "cpu": f"{500 * rng.randint(0, 2 * most)}m",
            "memory": f"{rng.randint(0, most)}Gi",
        }
        if self._chance(0.4):
            requests[GPU] = rng.randint(1, most)
        ports = []
        if self._chance(0.12):
            number, address = rng.choice([80, 81]), rng.choice(["", "", "127.0.0.1", "127.0.0.2"])
            port = {"containerPort": number, "hostPort": number, "hostIP": address}
            ports.append(port | {"protocol": rng.choice(["TCP", "TCP", "UDP"])})
        return container(requests, name, ports=ports)

    def _template(self, job, groups, index, shared=None):
        rng = self._rng
        spec = {
            "restartPolicy": "Never",
            "containers": [self._container()],
            "nodeSelector": {"seed": self.namespace}
            | ({"disk": "ssd"} if self._chance(0.1) else {}),
            "tolerations": self._some(0.5, self._toleration),
            "initContainers": [
                self._container(f"init-{n}", 4) for n in range(2) if self._chance(0.12)
            ],
            **(shared or self._pod_rules(groups, index)),
        }
        for each in spec["initContainers"]:
            if self._chance(0.5):
                each["restartPolicy"] = "Always"
        node_affinity = {}
        if terms := self._some(0.2, self._node_term):
            node_affinity[REQUIRED] = {"nodeSelectorTerms": terms}
        if terms := self._some(0.2, self._node_term):
            node_affinity[PREFERRED] = [
                {"weight": rng.randint(1, 99), "preference": t} for t in terms
            ]
        spec["affinity"] = spec["affinity"] | {"nodeAffinity": node_affinity}
        return {"metadata": {"labels": {"job": job, "app": rng.choice(APPS)}}, "spec": spec}

    def _toleration(self):
        how = self._rng.choice([{"operator": "Exists"}, {"value": "yes"}, {"value": "no"}])
        effect = self._rng.choice(["", "", "NoSchedule", "NoExecute"])
        return {"key": self._rng.choice(["gpu", "spot"]), "effect": effect, **how}

    def _node_term(self):
        rng = self._rng
        key, operator, values = rng.choice(
            [
                (self._zone, rng.choice(["In", "NotIn"]), rng.sample("abc", rng.randint(1, 2))),
                ("disk", rng.choice(["Exists", "Exists", "DoesNotExist"]), []),
                ("generation", rng.choice(["Gt", "Lt"]), [str(rng.randint(1, 4))]),
                ("metadata.name", rng.choice(["In", "NotIn", "NotIn"]), [rng.choice(self._names)]),
            ]
        )
        part = "matchFields" if key == "metadata.name" else "matchExpressions"
        return {part: [{"key": key, "operator": operator, "values": values}]}

    def _pod_rules(self, groups, index):
        affinity = {}
        for kind in ("podAffinity", "podAntiAffinity"):
            preferred = self._some(0.1, lambda: self._term(groups, index))
            affinity[kind] = {
                REQUIRED: self._some(0.18, lambda: self._term(groups, index)),
                PREFERRED: [{"weight": 50, "podAffinityTerm": term} for term in preferred],
            }
        spreads = self._some(0.4, lambda: self._spread(groups, index))
        by_key = {each["topologyKey"]: each for each in spreads}
        return {"affinity": affinity, "topologySpreadConstraints": list(by_key.values())}

    def _term(self, groups, index):
        rng = self._rng
        labels = {"app": rng.choice(APPS)} if self._chance(0.2) else rng.choice(groups)
        key = rng.choice([HOSTNAME, HOSTNAME, self._zone, self._zone, self._rack])
        term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
        if index and index not in labels and self._chance(0.15):
            term[rng.choice(["matchLabelKeys", "matchLabelKeys", "mismatchLabelKeys"])] = [index]
        return term

    def _spread(self, groups, index):
        rng = self._rng
        spread = self._term(groups, index) | {"maxSkew": rng.choice([1, 1, 2])}
        spread.pop("mismatchLabelKeys", None)
        if self._chance(0.1):
            spread |= {"labelSelector": {}, "matchLabelKeys": ["job"] * self._chance(0.7)}
        if self._chance(0.15):
            return spread | {"whenUnsatisfiable": "ScheduleAnyway"}
        if self._chance(0.25):
            spread["minDomains"] = rng.randint(2, 3)
        if self._chance(0.25):
            spread["nodeTaintsPolicy"] = "Honor"
        if self._chance(0.25):
            key = self._host if spread["topologyKey"] == HOSTNAME else spread["topologyKey"]
            spread |= {"nodeAffinityPolicy": "Ignore", "topologyKey": key}
        return spread | {"whenUnsatisfiable": "DoNotSchedule"}
