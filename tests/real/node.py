"""One machine of the cluster, and the ways in which a test can break it."""

import asyncio
import contextlib
import signal
from datetime import UTC, datetime
from pathlib import Path

import psutil

from muster.kube.errors import KubeError
from muster.kube.resource import Json
from muster.local.child import Child
from tests.real import cgroups, etc
from tests.real.network import node_address
from tests.support.kubectl import Kubectl, condition, dig
from tests.support.manifests import GPU
from tests.support.waiting import until

_BOOT = Path(__file__).with_name("boot.sh")
_TAINTS_OF_THE_DEAD = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Node:
    def __init__(self, number, infra, network, cluster_name):
        self.name = f"node-{number}"
        self.address = node_address(number)
        self.cgroup = cgroups.Cgroup(f"{cluster_name}-{self.name}")
        self._number = number
        self._infra = infra
        self._network = network
        self._disk = infra.disks / self.name
        self._labels = {}
        env = {
            "PATH": "/usr/sbin:/usr/bin",
            "NAME": self.name,
            "ADDRESS": self.address,
            "DISK": str(self._disk),
            "IMAGES": str(infra.images),
            "KUBECONFIG": str(infra.kubeconfig),
            "LOGS": str(infra.logs),
            "PROGRAMS": str(infra.programs),
        }
        log = infra.logs / f"{self.name}.log"
        self._machine = Child(self.name, ["bash", str(_BOOT)], log, env)

    @property
    def is_on(self):
        return self._machine.pid is not None

    async def install(self):
        for name in ("lib", "log"):
            (self._disk / name).mkdir(parents=True)
        etc.write(self._disk / "etc", self._number, self._infra)
        pairs = zip(self.cgroup.hierarchies, self.cgroup.folders, strict=True)
        lines = [f"{each.mount} {each.kind} {each.options} {folder}\n" for each, folder in pairs]
        (self._disk / "cgroups").write_text("".join(lines))
        await self.power_on()
        self._labels = (await self._stored())["metadata"]["labels"]

    async def power_on(self):
        """Returns once it is Ready. It has its disk and its GPUs from before."""
        if not self.is_on:
            since = datetime.now(UTC)
            self.cgroup.create()
            with self._network.plug(self._number).entered():
                self._machine.start()
            await self._until_ready(since)

    async def power_off(self):
        """The cable goes first, so that peers hear silence, and not their connections closing."""
        self._network.unplug(self._number)
        await self._machine.stop()
        await until(lambda: cgroups.remove(self.cgroup.folders), f"{self.name} to lose power")

    async def stop_kubelet(self):
        """Its containers run on."""
        if kubelet := self._kubelet():
            kubelet.kill()
            await until(lambda: not kubelet.is_running(), f"the kubelet of {self.name} to end")

    async def start_kubelet(self):
        """Returns once it is Ready."""
        if not self._kubelet():
            since = datetime.now(UTC)
            self._init().send_signal(signal.SIGUSR1)
            await self._until_ready(since)

    async def restart_kubelet(self):
        await self.stop_kubelet()
        await self.start_kubelet()

    async def set_gpus(self, count):
        """0 is a driver that has gone away. None is a node that never had any."""
        gpus = {GPU: None if count is None else str(count)}
        async with self._kubectl() as kubectl:
            status = {"capacity": gpus, "allocatable": gpus}
            await kubectl.patch("Node", self.name, "status", status=status)

    def running_pods(self):
        """The UIDs of the pods that have a process here, whatever the API server believes."""
        return {name[3:] for name in self.cgroup.occupied() if name.startswith("pod")}

    async def run(self, *command):
        """The output of a command on the node itself."""
        process = await asyncio.create_subprocess_exec(
            *("nsenter", "--all", f"--target={self._init().pid}", *command),
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await process.communicate()
        assert process.returncode == 0, command
        return output.decode()

    async def heal(self):
        """Undo whatever a test has done to it."""
        if self._machine.died:
            await self.power_off()
        await self.power_on()
        if await self._stored() is None:  # a kubelet registers only as it starts
            await self.stop_kubelet()
        await self.start_kubelet()
        await self.set_gpus(None)
        labels = dict.fromkeys((await self._stored())["metadata"]["labels"]) | self._labels
        async with self._kubectl() as kubectl:
            spec = {"taints": None, "unschedulable": None}
            await kubectl.patch("Node", self.name, metadata={"labels": labels}, spec=spec)
            await kubectl.until(
                "Node", self.name, lambda node: _is_ready(node) and not dig(node, "spec.taints")
            )

    def _init(self):
        (init,) = psutil.Process(self._machine.pid).children()
        return init

    def _kubelet(self):
        for process in self._init().children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.name() == "kubelet":
                    return process
        return None

    @contextlib.asynccontextmanager
    async def _kubectl(self):
        async with self._infra.client() as client:
            yield Kubectl(client, "kube-node-lease", self._infra.plane)

    async def _stored(self):
        async with self._kubectl() as kubectl:
            return await kubectl.get("Node", self.name)

    async def _until_ready(self, since):
        """On the word of the kubelet that started then: the last one's may still be standing."""

        async def ready():
            lease = await kubectl.get("Lease", self.name)
            if not lease or datetime.fromisoformat(lease["spec"]["renewTime"]) < since:
                return False
            node = await kubectl.get("Node", self.name)
            if not node or not _is_ready(node):
                return False
            heard = max(each["lastHeartbeatTime"] for each in node["status"]["conditions"])
            taints = [t for t in dig(node, "spec.taints") or () if t["key"] in _TAINTS_OF_THE_DEAD]
            return not taints and datetime.fromisoformat(heard) >= since.replace(microsecond=0)

        async def answers():
            """This uses up the API server's dead connection, on which a log would fail."""
            try:
                await kubectl.client.read(f"/api/v1/nodes/{self.name}/proxy/pods", Json)
            except KubeError:
                return False
            return True

        async with self._kubectl() as kubectl:
            await self._infra.plane.until(ready, self._machine)
            await self._infra.plane.until(answers, self._machine)


def _is_ready(node):
    return condition(node, "Ready") == ("True", "KubeletReady")
