"""What all nodes share: the control plane, DNS, credentials and folders."""

import asyncio
import json

import yaml

from muster.install.crds import install_crds
from muster.kube import certificates, kubeconfig
from muster.kube.client import Client
from muster.local import binaries
from muster.local.child import Child
from muster.local.control_plane import Component, ControlPlane
from tests.real import image
from tests.real.network import API_SERVICE, HUB, SERVICES

# Seconds of silence after which a node is unreachable. Less, and a busy machine would lose nodes.
NODE_GRACE = 12

_API_NAMES = (HUB, "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")


class _Plane(ControlPlane):
    def _child(self, component):
        """With the controllers of endpoints, which a later `--controllers` cannot turn back on."""
        child = super()._child(component)
        child._command = [word for word in child._command if not word.startswith("--controllers=")]
        return child


class Infrastructure:
    def __init__(self, folder, programs):
        self.programs = programs
        self.logs = folder / "logs"
        self.disks = folder / "disks"
        self.images = self.disks / "images"
        self.shared = self.disks / "shared"
        self.kubeconfig = folder / "nodes.kubeconfig"
        # The control plane's own certificates name only loopback, which a node cannot reach.
        self.authority = certificates.authority("nodes-and-pods")
        self._folder = folder
        self.plane = _Plane(
            self.disks / "plane",
            binaries.ensure(),
            components=(Component.ETCD, Component.API_SERVER),
            flags=self._flags(),
        )
        dns = [str(programs / "usr/bin/coredns"), f"-conf={folder / 'Corefile'}"]
        self._dns = Child("coredns", dns, self.logs / "coredns.log", {})

    def client(self):
        return Client(kubeconfig.load([self.plane.kubeconfig]))

    async def start(self):
        """Call it in the hub's network."""
        for folder in (self.logs, self.images, self.shared, self.plane.folder):
            folder.mkdir(parents=True)
        (self.plane.folder / "logs").symlink_to(self.logs)  # they outlast the disks
        (self.images / "machine.tar").write_bytes(image.machine(self.programs))
        self._write_certificates()
        await self.plane.start()
        self._write_kubeconfig()
        self._write_corefile()
        self._dns.start()
        async with self.client() as client:
            await install_crds(client)
        # Started last, so that the garbage collector knows the CRDs from the outset.
        await self.plane.start_component(Component.CONTROLLER_MANAGER, Component.SCHEDULER)

    async def stop(self):
        await asyncio.gather(self._dns.stop(), self.plane.stop())

    def _flags(self):
        authority, api = self._folder / "authority.crt", self._folder / "api"
        return {
            Component.API_SERVER: [
                "--bind-address=0.0.0.0",  # of the hub's namespace
                f"--advertise-address={HUB}",
                f"--tls-sni-cert-key={api}.crt,{api}.key:{','.join(_API_NAMES)}",
                f"--kubelet-certificate-authority={authority}",
                f"--service-cluster-ip-range={SERVICES}",
                "--endpoint-reconciler-type=lease",
                # The hub has no kube-proxy, so a webhook's Service is called at its pods.
                "--enable-aggregator-routing=true",
            ],
            Component.CONTROLLER_MANAGER: [
                f"--root-ca-file={authority}",
                "--node-monitor-period=1s",
                f"--node-monitor-grace-period={NODE_GRACE}s",
                "--node-eviction-rate=100",  # by default, one node is tainted every ten seconds
            ],
        }

    def _write_certificates(self):
        api = certificates.issue(self.authority, "api", hosts=[*_API_NAMES, API_SERVICE])
        (self._folder / "authority.crt").write_text(self.authority.certificate)
        (self._folder / "api.crt").write_text(api.certificate)
        (self._folder / "api.key").write_text(api.key)

    def _write_kubeconfig(self):
        config = yaml.safe_load(self.plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {
            "server": f"https://{HUB}:{self.plane.ports.api.number}",
            "certificate-authority": str(self._folder / "authority.crt"),
        }
        self.kubeconfig.write_text(json.dumps(config))

    def _write_corefile(self):
        context = json.loads(self.kubeconfig.read_text())["current-context"]
        (self._folder / "Corefile").write_text(
            f""". {{
                bind {HUB}
                errors
                kubernetes cluster.local in-addr.arpa {{
                    kubeconfig {self.kubeconfig} {context}
                    ttl 0
                }}
            }}"""
        )
