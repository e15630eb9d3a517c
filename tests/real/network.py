"""The cluster's network: a hub, and nodes plugged into it. It has no link to the machine's.

A network namespace belongs to a thread, and is inherited by the threads and processes that it
starts. So a test joins the cluster by moving its own thread to the hub, where the API server is on
loopback and nodes and pods have routes. These namespaces have no names: they end with their users.
"""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path

HUB = "10.210.0.1"
PODS = "10.211.0.0/16"
SERVICES = "10.212.0.0/24"
API_SERVICE = "10.212.0.1"

_CLONE_NEWNET = 0x40000000
_OWN = "/proc/thread-self/ns/net"


def node_address(number):
    return f"10.210.0.{10 + number}"


def pod_range(number):
    return f"10.211.{number}.0/24"


def _call(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")


@contextlib.contextmanager
def _coming_back():
    with Path(_OWN).open() as home:
        try:
            yield
        finally:
            _call("setns", home.fileno(), _CLONE_NEWNET)


class Namespace:
    def __init__(self):
        with _coming_back():
            _call("unshare", _CLONE_NEWNET)
            self._handle = os.open(_OWN, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._handle}"

    @contextlib.contextmanager
    def entered(self):
        """Every task of the thread's event loop goes along, so a brief visit must not await."""
        with _coming_back():
            _call("setns", self._handle, _CLONE_NEWNET)
            yield

    def close(self):
        os.close(self._handle)


class Network:
    def __init__(self, programs):
        self._programs = programs
        self._plugged = {}
        self.hub = self._router()
        self._ip(
            self.hub,
            # Left to itself, a bridge changes its address as its ports come and go.
            "link add hub address 02:00:00:00:00:00 type bridge",
            f"address add {HUB}/24 dev hub",
            "link set hub up",
        )

    def plug(self, number):
        """A new namespace for this node: as after a boot, nothing is left of the last."""
        self._plugged[number] = node = self._router()
        card = f"eth0 address 02:00:00:00:00:{number:02x} netns {node.path}"
        self._ip(
            self.hub,
            f"link add port{number} type veth peer name {card}",
            f"link set port{number} master hub up",
            f"route replace {pod_range(number)} via {node_address(number)}",
        )
        self._ip(
            node,
            f"address add {node_address(number)}/24 dev eth0",
            "link set eth0 up",
            f"route add default via {HUB}",
        )
        return node

    def unplug(self, number):
        if node := self._plugged.pop(number, None):
            self._ip(self.hub, f"link delete port{number}")
            node.close()

    def close(self):
        for namespace in (*self._plugged.values(), self.hub):
            namespace.close()

    def _router(self):
        namespace = Namespace()
        with namespace.entered():  # each namespace has its own /proc/sys/net
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self._ip(namespace, "link set lo up")
        return namespace

    def _ip(self, namespace, *commands):
        libraries = ":".join(map(str, self._programs.glob("usr/lib/*-linux-gnu")))
        with namespace.entered():
            subprocess.run(
                [self._programs / "usr/bin/ip", "-batch", "-"],
                input="\n".join(commands).encode(),
                env={"LD_LIBRARY_PATH": libraries},
                check=True,
            )
