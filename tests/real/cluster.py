"""Three real nodes around a real control plane."""

import asyncio
import contextlib
import os
import secrets
import shutil

from muster.kube.resource import PODS, Json
from tests.real import cgroups, cleanup, programs
from tests.real.infrastructure import Infrastructure
from tests.real.network import Namespace, Network
from tests.real.node import Node
from tests.support.waiting import until

NODES = 3


def obstacle():
    """Why this machine cannot run the cluster, if it cannot."""
    if os.geteuid() != 0:
        return "real kubelets need root"
    if not shutil.which("apt-get"):
        return "real kubelets need apt-get, to fetch containerd"
    try:
        Namespace().close()
    except OSError as error:
        return f"real kubelets need namespaces of their own ({error})"
    hierarchies = cgroups.hierarchies()
    if not hierarchies or not all(os.access(each.parent, os.W_OK) for each in hierarchies):
        return f"real kubelets need to write to {cgroups.ROOT}"
    return None


class Cluster:
    def __init__(self, folder):
        root, name = programs.ensure(), f"muster-test-{secrets.token_hex(4)}"
        self.infra = Infrastructure(folder, root)
        self.plane = self.infra.plane
        self.network = Network(root)
        nodes = [Node(number + 1, self.infra, self.network, name) for number in range(NODES)]
        self.nodes = {node.name: node for node in nodes}

    @contextlib.contextmanager
    def running(self):
        folders = [folder for node in self.nodes.values() for folder in node.cgroup.folders]
        with contextlib.closing(self.network), cleanup.afterwards(self.infra.disks, folders):
            try:
                with self.network.hub.entered():
                    asyncio.run(self._start())
                yield self
            finally:
                asyncio.run(self._stop())

    def node_of(self, pod):
        return self.nodes[pod["spec"]["nodeName"]]

    async def load_image(self, archive):
        """Takes what `image.archive` gives. A node that is off gets it as it boots."""
        path = self.infra.images / f"{secrets.token_hex(4)}.tar"
        path.write_bytes(archive)
        for node in self.nodes.values():
            if node.is_on:
                await node.run("ctr", "--namespace=k8s.io", "images", "import", path)

    async def heal(self):
        await asyncio.gather(*(node.heal() for node in self.nodes.values()))

    async def until_deleted_pods_have_ended(self):
        """Until then their kubelets count them, and would refuse pods for which there is room."""

        async def ended():
            running = set().union(*(node.running_pods() for node in self.nodes.values()))
            return running <= {pod["metadata"]["uid"] for pod in await client.list(PODS, Json)}

        async with self.infra.client() as client:
            await until(ended, "the containers of deleted pods to end")

    async def _start(self):
        await self.infra.start()
        await asyncio.gather(*(node.install() for node in self.nodes.values()))

    async def _stop(self):
        try:
            await asyncio.gather(*(node.power_off() for node in self.nodes.values()))
        finally:
            await self.infra.stop()
