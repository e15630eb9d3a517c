"""Turning a pod's spec into files on this machine and commands to launch."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from muster.kube.errors import KubeError
from muster.kube.resource import EVENTS, Key
from muster.local.node import admission, environment, logs, sandbox, sources, volumes
from muster.local.node.dns import HostsFiles, without_names
from muster.local.node.host import Host, capacity
from muster.local.node.pod import Container, Pod
from muster.local.node.process import Launch
from muster.local.node.provisioner import folders_of_claims
from muster.local.node.status import now
from muster.local.ports import LOOPBACK


class Workspace:
    """One pod's files and launch commands.

    Its methods raise `Missing` or `KubeError` if they should be retried, and `PodRejected` if not.
    """

    def __init__(
        self, host: Host, hosts_files: HostsFiles, pod: Pod, gpus: Mapping[str, Sequence[str]]
    ) -> None:
        self.gpus = gpus
        self.stale = asyncio.Event()  # something that its volumes are made from has changed
        self._host = host
        self._hosts_files = hosts_files
        self._pod = pod
        self._scratch = host.scratch(pod.metadata.uid)
        meta = pod.metadata
        self._files = host.files / meta.namespace / f"{meta.name[:200]}-{meta.uid[:8]}"
        self._resolver: list[sandbox.Mount] = []
        self._claimed: Mapping[str, Path] = {}
        self._tokens: Mapping[str, str] = {}
        self._contents: dict[Path, volumes.File] = {}

    async def create(self) -> None:
        pod, host = self._pod, self._host
        self._scratch.mkdir(parents=True, exist_ok=True)
        if host.sandbox:
            volumes.create(pod, self._scratch / "volumes")
            self._claimed = await folders_of_claims(host.client, pod)
            fetched = await sources.fetch(host.client, pod, (), volumes.audiences(pod))
            self._tokens = fetched.tokens
            await self.refresh()
            self._resolver = self._hosts_files.open(pod, self._scratch)

    def on_pod_change(self, pod: Pod) -> None:
        """Mark the volumes stale if the labels or annotations, which they may hold, changed."""
        old, new = self._pod.metadata, pod.metadata
        if (old.labels, old.annotations) != (new.labels, new.annotations):
            self._pod = pod
            self.stale.set()

    def on_source_change(self, kind: str, key: Key) -> None:
        pod = self._pod
        if key.namespace == pod.metadata.namespace and (kind, key.name) in volumes.references(pod):
            self.stale.set()

    async def refresh(self) -> None:
        pod, host = self._pod, self._host
        if host.sandbox:
            found = await sources.fetch(host.client, pod, volumes.references(pod))
            found = dataclasses.replace(found, tokens=self._tokens)
            contents = volumes.contents(pod, found, capacity(host.folder))
            volumes.update(self._scratch / "volumes", self._contents, contents)
            self._contents = contents

    async def close(self) -> None:
        self._hosts_files.close(self._scratch)
        self._host.mount_points.release(self._pod.metadata.uid)
        if self._files.exists():
            await self.record("Normal", "FilesKept", f"files that it wrote are in {self._files}")

    async def launch(self, container: Container, restarts: int) -> Launch:
        pod, host = self._pod, self._host
        found = await sources.fetch(host.client, pod, environment.references(container))
        variables = environment.declared(pod, container, found, capacity(host.folder))
        env = environment.defaults(os.environ) | {"HOSTNAME": pod.hostname}
        folder = Path("/", container.working_dir or self._files / "work")
        if host.sandbox:
            env["KUBERNETES_SERVICE_HOST"] = LOOPBACK
            env["KUBERNETES_SERVICE_PORT"] = str(host.api_port)
            mounts = [
                volumes.locate(pod, self._folder_of(mount.name), mount, variables)
                for mount in admission.mounts_of(pod, container, sandboxed=True)
            ]
            mounts = self._arrange(self._resolver + mounts, folder)
            wrapper = host.sandbox.command(pod.hostname, mounts, folder)
        else:
            self._arrange([], folder)
            variables, wrapper = without_names(pod, variables), []
        # These come last: a pod's own value would count from the machine's first GPU, not its own.
        gpus = {
            "CUDA_VISIBLE_DEVICES": ",".join(self.gpus[container.name]),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        }
        words = (*container.command, *container.args)
        command = [environment.expand(word, variables) for word in words]
        log = self._new_log(container, restarts)
        return Launch(
            *(command, env | variables | gpus, str(folder), wrapper, host.umask, str(log)),
            stdin=container.stdin,
            stdin_once=container.stdin_once,
            tty=container.tty,
            has_namespaces=isinstance(host.sandbox, sandbox.Bubblewrap),
        )

    async def announce(self) -> None:
        """Record Events that say how this node differs from a real one."""
        images = ", ".join(sorted({container.image for container in self._pod.all_containers}))
        notice = f"{images} is not pulled: the local cluster runs commands on this machine"
        await self.record("Normal", "ImageNotPulled", notice)
        if fields := ", ".join(admission.ignored_fields(self._pod)):
            await self.record("Warning", "FieldsIgnored", f"the local cluster ignores {fields}")

    async def record(self, kind: str, reason: str, message: str) -> None:
        meta = self._pod.metadata
        about = {"name": meta.name, "namespace": meta.namespace, "uid": meta.uid}
        event = {
            "metadata": {"generateName": f"{meta.name[:200].rstrip('-.')}-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
            "source": {"component": "kubelet", "host": self._pod.spec.node_name},
            "type": kind,
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }
        with contextlib.suppress(KubeError):  # an event is never worth holding up a pod
            await self._host.client.create(EVENTS, meta.namespace, event)

    def _folder_of(self, volume: str) -> Path:
        return self._claimed.get(volume) or self._scratch / "volumes" / volume

    def _arrange(self, mounts: list[sandbox.Mount], folder: Path) -> list[sandbox.Mount]:
        points, uid = self._host.mount_points, self._pod.metadata.uid
        stand_ins = self._files / "root"
        if folder.is_relative_to(self._files):  # no mount may hide it, as one at /home would
            points.arrange(uid, [], folder, stand_ins)
            mounts = [*mounts, sandbox.Mount(folder, folder, writable=True)]
        return points.arrange(uid, mounts, folder, stand_ins)

    def _new_log(self, container: Container, restarts: int) -> Path:
        folder = self._host.logs(self._pod.metadata.uid, container.name)
        folder.mkdir(parents=True, exist_ok=True)
        logs.remove_old_runs(folder)
        (log := folder / f"{restarts}.log").touch()
        return log
