"""Jobs of two nodes each, which a release has placed in its own way."""

from unittest import mock

import pytest

from muster.install.gates import GateRemover
from muster.kube.errors import Unreachable
from tests.support import manifests
from tests.support.kubectl import Kubectl, condition, dig, write_manifests
from tests.support.kubelets import FakeKubelets
from tests.support.volcano import uids
from tests.support.waiting import until
from tests.upgrade import jobs

NAME = "placed"  # of the namespace, the flavor and the queue
KINDS = {"ranks": "Job", "part": "Job", "sweep": "Job", "gang": "vcjob", "torch": "PyTorchJob"}
MESHED = ("ranks", "torch")  # a webhook adds a sidecar to their pods
BATCH = [name for name, kind in KINDS.items() if kind == "Job"]
NODES = ["left", "right"]
POOL = {"pool": NAME}
TAINT = {"key": "pool", "value": NAME, "effect": "NoSchedule"}
GATE = {"schedulingGates": [{"name": "muster/placement"}]}
READY = (("True", "Started"), ("True", "Recovered"))
_TERM = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
_REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_TERM]}}
_SPECS = {
    "ranks": {"completionMode": "Indexed"},
    "part": {"parallelism": 4, "completions": 20},
    "sweep": {"completions": 20, "completionMode": "Indexed"},
}


def add_sidecar(pod):
    is_meshed = any(_device(name) in str(pod["spec"]["containers"]) for name in MESHED)
    sidecar = manifests.container({"cpu": 1}, "sidecar")
    return [{"op": "add", "path": "/spec/containers/-", "value": sidecar}] * is_meshed


def _device(name):
    """Each job asks for a resource of its own, of which each node has one."""
    return f"example.com/{name}"


def _manifest(name):
    requests = {"cpu": 1, _device(name): 1}
    template = manifests.template(requests=requests, affinity={"nodeAffinity": _REQUIRED})
    made = jobs.job(KINDS[name], name, template, len(NODES), local_queue=NAME)
    made["spec"] |= _SPECS.get(name, {})
    if name == "part":
        made["metadata"]["annotations"] = {f"{manifests.KUEUE}/job-min-parallelism": "1"}
    return made


class Placed:
    def __init__(self, client, plane):
        self.kubectl = Kubectl(client, NAME, plane)
        self.kubelets = FakeKubelets(self.kubectl)
        self._file = plane.folder / "placed.json"
        self._pods = {}
        self.names = [*KINDS]

    async def fill(self):
        """The quota has no room for the sidecars, for which the release charges nothing."""
        devices = [_device(name) for name in KINDS]
        quota = dict.fromkeys(devices, len(NODES)) | {"cpu": len(KINDS) * len(NODES)}
        await self.kubectl.until("ServiceAccount", "default")
        await self.kubectl.create(
            *(manifests.node(n, dict.fromkeys(devices, 1), POOL, taints=[TAINT]) for n in NODES),
            manifests.flavor(NAME, nodeLabels=POOL, tolerations=[TAINT]),
            manifests.cluster_queue(NAME, resourceGroups=[manifests.group(**{NAME: quota})]),
            manifests.local_queue(NAME),
        )
        write_manifests(self._file, map(_manifest, KINDS))
        await self.kubectl.run("apply", "-f", self._file, check=True)
        await self._note_pods()
        for name in BATCH:
            assert "left" in str(await self._template(name))
            admission = dig(await self._workload(name), "status.admission")
            assert dig(admission, "podSetAssignments.0.pin") == "Hostname"

    async def carry_on(self):
        """After the upgrade. It leaves the batch Jobs running, as the present code starts them."""
        await self.kubectl.run("diff", "-f", self._file, check=True)
        await self.kubectl.run("apply", "-f", self._file, check=True)
        await self._make_later_pods()
        await self._raise_cpu_quota(20)
        # A batch Job that has no gate keeps its charge until it starts again.
        await self.kubectl.usage(NAME, self._usage(cpu=12))
        await self._assert_no_restart()

        for name in KINDS:
            await self._set_active(name, False)
        await until(lambda: not any(map(self.kubelets.live, KINDS)), "every pod to end")
        for name in KINDS:
            await self._set_active(name, True)
        await self._note_pods()
        await self.kubectl.usage(NAME, self._usage(cpu=14))
        for name in BATCH:
            template, written = await self._template(name), _manifest(name)["spec"]["template"]
            placement = ("affinity", "nodeSelector", "tolerations", "schedulingGates")
            assert {k: template[k] for k in placement if k in template} == GATE | {
                "affinity": written["spec"]["affinity"],
                "nodeSelector": POOL,
                "tolerations": [TAINT | {"operator": "Equal"}],
            }
        for name in ("gang", "torch"):
            await self._finish(name)

    async def uninstall(self, muster):
        """The controller has stopped, so the sweep's next pod waits at the gate."""
        await self.kubelets.exit((await self.kubelets.running("sweep", 2))[0])
        await until(lambda: "muster/placement" in str(self._gates("sweep")), "a gated pod")
        self._pods["sweep"] = uids(self.kubelets.live("sweep"))

        await self._interrupt_an_uninstall()
        said = (await muster.ok("uninstall")).err

        assert "restarted no pod: Job placed/part, Job placed/ranks, Job placed/sweep" in said
        assert "let 1 waiting pod through" in said
        await self._assert_no_restart(BATCH)
        await self._make_later_pods()
        await self._assert_no_restart(BATCH)
        assert await self.kubectl.list("ValidatingAdmissionPolicy") == []

    async def finish(self):
        await self._make_later_pods()
        await self._assert_no_restart(BATCH)
        await self._finish("ranks")

    async def _interrupt_an_uninstall(self):
        """It leaves the Jobs suspended, and Kubernetes then tries to delete their pods."""
        client, patch = self.kubectl.client, self.kubectl.client.patch

        async def only_suspend(resource, key, body, part="", query=None):
            if part == "status":
                raise Unreachable
            return await patch(resource, key, body, part, query)

        with mock.patch.object(client, "patch", only_suspend), pytest.raises(Unreachable):
            await GateRemover(client).run(0)
        suspended = ("True", "JobSuspended")
        for name in BATCH:
            await self.kubectl.until("Job", name, lambda j: condition(j, "Suspended") == suspended)

    async def _make_later_pods(self):
        for name in ("sweep", "part"):
            first, other = await self.kubelets.running(name, 2)
            await self.kubelets.exit(first)
            await until(lambda n=name, old=first: not uids([old]) & uids(self.kubelets.live(n)))
            self._pods[name] = uids(await self.kubelets.running(name, 2))
            assert uids([other]) < self._pods[name]

    async def _note_pods(self):
        for name in KINDS:
            pods = await self.kubelets.running(name, 2)
            assert sorted(pod["spec"]["nodeName"] for pod in pods) == NODES
            assert {len(pod["spec"]["containers"]) for pod in pods} == {1 + (name in MESHED)}
            await self._workload(name, lambda w: condition(w, "PodsReady") in READY)
            self._pods[name] = uids(pods)

    async def _assert_no_restart(self, names=KINDS):
        for name in names:
            assert uids(await self.kubelets.running(name, 2)) == self._pods[name]

    async def _finish(self, name):
        for pod in reversed(await self.kubelets.running(name, 2)):
            await self.kubelets.exit(pod)
        await self._workload(name, lambda w: condition(w, "Finished") == ("True", "Succeeded"))

    async def _raise_cpu_quota(self, cpu):
        groups = dig(await self.kubectl.get("ClusterQueue", NAME), "spec.resourceGroups")
        dig(groups, "0.flavors.0.resources.-1")["nominalQuota"] = cpu
        await self.kubectl.patch("ClusterQueue", NAME, spec={"resourceGroups": groups})

    async def _set_active(self, name, active):
        workload = dig(await self._workload(name), "metadata.name")
        await self.kubectl.patch("Workload", workload, spec={"active": active})

    async def _workload(self, name, test=bool):
        return await self.kubectl.workload(name, test, KINDS[name])

    async def _template(self, name):
        return dig(await self.kubectl.get("Job", name), "spec.template.spec")

    def _gates(self, name):
        return [pod["spec"].get("schedulingGates") for pod in self.kubelets.live(name)]

    def _usage(self, cpu):
        return {f"{NAME}/{_device(name)}": "2" for name in KINDS} | {f"{NAME}/cpu": str(cpu)}
