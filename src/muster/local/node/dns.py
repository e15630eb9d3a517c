"""Cluster DNS, as a hosts file for each pod. Every name is the loopback address.

A file is only ever appended to: a running pod holds its inode, and may be reading it.
"""

import contextlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from muster.kube.informer import Informer
from muster.kube.resource import Key
from muster.local.node.pod import Pod, Service
from muster.local.node.sandbox import Mount
from muster.local.ports import LOOPBACK

HOSTS = Path("/etc/hosts")
NSSWITCH = Path("/etc/nsswitch.conf")


def name_of(named: Pod | Service) -> Key | None:
    if isinstance(named, Service):
        return Key(named.metadata.namespace, named.metadata.name)
    if not named.spec.subdomain:
        return None
    return Key(named.metadata.namespace, f"{named.hostname}.{named.spec.subdomain}")


def spellings(key: Key, seen_from: str) -> list[str]:
    """The ways to write a name in the namespace `seen_from`, the fullest first."""
    stem = f"{key.name}.{key.namespace}"
    short = [key.name] if key.namespace == seen_from else []
    return [f"{stem}.svc.cluster.local", f"{stem}.svc", stem, *short]


def without_names(pod: Pod, variables: Mapping[str, str]) -> dict[str, str]:
    """For a pod with no hosts file: replace each peer's name in its variables by loopback."""
    if not pod.spec.subdomain:
        return dict(variables)
    domains = spellings(Key(pod.metadata.namespace, pod.spec.subdomain), pod.metadata.namespace)
    peer = re.compile(rf"^[a-z0-9-]+\.({'|'.join(map(re.escape, domains))})(?=(:\d+)?$)")
    return {name: peer.sub(LOOPBACK, value) for name, value in variables.items()}


class HostsFiles:
    def __init__(self, pods: Informer[Pod], services: Informer[Service]) -> None:
        self._informers = (pods, services)
        self._files: dict[Path, Pod] = {}
        pods.listen(self._on_change)
        services.listen(self._on_change)

    def open(self, pod: Pod, folder: Path) -> list[Mount]:
        """Write the pod's files into `folder`, and keep them current until `close`."""
        namespace = pod.metadata.namespace
        # An address is named by its first line. Any other name there would be every pod's
        # `getfqdn()`, by which torchrun tells its nodes apart.
        full_name = spellings(own, namespace)[:1] if (own := name_of(pod)) else []
        lines = [_line([*full_name, pod.hostname])]
        lines += [_line(a.get("hostnames", ()), a["ip"]) for a in pod.spec.host_aliases]
        lines += [_text_of(HOSTS) or _line(["localhost"]), "\n"]
        keys = {name_of(named) for informer in self._informers for named in informer.values()}
        lines += [_line_for(key, pod) for key in keys if key]
        (folder / "hosts").write_text("".join(lines))
        self._files[folder / "hosts"] = pod

        # Some systems ask their own resolver first, which reads the machine's hosts file.
        switch = _text_of(NSSWITCH)
        files_first = re.sub(r"(?m)^hosts:(?!\s*files\b)", "hosts: files ", switch)
        if files_first == switch:
            return [Mount(folder / "hosts", HOSTS)]
        (folder / "nsswitch.conf").write_text(files_first)
        return [Mount(folder / "hosts", HOSTS), Mount(folder / "nsswitch.conf", NSSWITCH)]

    def close(self, folder: Path) -> None:
        self._files.pop(folder / "hosts", None)

    def _on_change(self, old: Pod | Service | None, new: Pod | Service | None) -> None:
        if old is None and new is not None and (key := name_of(new)):
            for path, pod in self._files.items():
                with path.open("a") as file:
                    file.write(_line_for(key, pod))


def _line_for(key: Key, pod: Pod) -> str:
    """Were the pod's own name on a second line, `hostname -i` would print its address twice."""
    return _line([name for name in spellings(key, pod.metadata.namespace) if name != pod.hostname])


def _line(names: Iterable[str], address: str = LOOPBACK) -> str:
    return f"{address} {' '.join(names)}\n"


def _text_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace")
    return ""
