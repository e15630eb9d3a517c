"""A dashboard of very many jobs, put straight into its caches."""

import contextlib

from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.kueue.topology import Topology
from muster.api.kueue.workload import Workload
from muster.integrations.batch.job import Job
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.kubeconfig import Access, Server, User
from muster.view.visibility import Visibility
from muster.web import server
from muster.web.cluster_cache import ClusterCache
from muster.web.keys import Keys
from tests.web import objects
from tests.web.objects import NOW


def jobs(count):
    """One in ten runs, and the rest wait."""
    return [objects.job(f"sweep-{n}", age=n, admitted=n % 10 == 0 and NOW) for n in range(count)]


class Unconnected(ClusterCache):
    outage = None


@contextlib.asynccontextmanager
async def dashboard():
    """Gives its address, and a function that sets its jobs or nodes. It connects to no cluster."""
    async with Client(Access(Server("https://cluster.invalid"), User(), "lab", "a test")) as client:
        mirror = Unconnected(client)
        for feed in mirror.watches.values():
            feed.visibility = Visibility.CLUSTER

        def hold(jobs, nodes=(), domains=()):
            for kind in (Topology, HyperNode):
                mirror[kind].replace((each for each in domains if isinstance(each, kind)), 0)
            mirror[Node].replace(nodes, 0)
            mirror[Job].replace((job for job, _, _ in jobs), 0)
            mirror[Workload].replace((workload for _, workload, _ in jobs), 0)
            mirror[Pod].replace((pod for _, _, pods in jobs for pod in pods), 0)

        async def get(resource, key, into):
            raise NotFound(404, "NotFound", str(key))

        client.get = get
        async with server.serve(mirror, server.listen(0), Keys()) as address:
            yield address, hold
