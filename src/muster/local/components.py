"""The programs of the control plane, and how each is configured."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from muster.local.ports import LOOPBACK, Port


class Component(StrEnum):
    """In the order in which they start. The value is the program's name."""

    ETCD = "etcd"
    API_SERVER = "kube-apiserver"
    CONTROLLER_MANAGER = "kube-controller-manager"
    SCHEDULER = "kube-scheduler"


STORAGE = (Component.ETCD, Component.API_SERVER)
CONTROLLERS = (Component.CONTROLLER_MANAGER, Component.SCHEDULER)


class Ports(NamedTuple):
    api: Port
    etcd: Port
    peer: Port


def default_flags(component: Component, folder: Path, ports: Ports) -> list[str]:
    pki = folder / "pki"
    match component:
        case Component.ETCD:
            settings = _etcd(folder / "etcd", pki, ports)
        case Component.API_SERVER:
            settings = _api_server(pki, ports)
        case Component.CONTROLLER_MANAGER:
            settings = _client(pki / "controllers.kubeconfig") | _controllers(pki)
        case Component.SCHEDULER:
            settings = _client(pki / "scheduler.kubeconfig")
    return [f"--{name}={value}" for name, value in settings.items()]


def _etcd(data: Path, pki: Path, ports: Ports) -> dict[str, object]:
    return {
        "data-dir": data,
        "logger": "zap",
        "log-level": "warn",
        "listen-client-urls": f"https://{ports.etcd}",
        "advertise-client-urls": f"https://{ports.etcd}",
        "client-cert-auth": "true",
        "trusted-ca-file": pki / "etcd-ca.crt",
        "cert-file": pki / "etcd.crt",
        "key-file": pki / "etcd.key",
        "enable-grpc-gateway": "false",
        "listen-peer-urls": f"https://{ports.peer}",
        "initial-advertise-peer-urls": f"https://{ports.peer}",
        "initial-cluster": f"default=https://{ports.peer}",
        "peer-client-cert-auth": "true",
        "peer-trusted-ca-file": pki / "peer-ca.crt",
        "peer-cert-file": pki / "peer.crt",
        "peer-key-file": pki / "peer.key",
        # Even a single etcd member waits for one election timeout at every boot.
        "heartbeat-interval": 50,
        "election-timeout": 250,
    }


def _api_server(pki: Path, ports: Ports) -> dict[str, object]:
    return {
        "bind-address": LOOPBACK,
        "advertise-address": LOOPBACK,
        "secure-port": ports.api.number,
        "tls-cert-file": pki / "api.crt",
        "tls-private-key-file": pki / "api.key",
        "client-ca-file": pki / "api-ca.crt",
        "anonymous-auth": "false",
        "authorization-mode": "RBAC",
        "etcd-servers": f"https://{ports.etcd}",
        "etcd-cafile": pki / "etcd-ca.crt",
        "etcd-certfile": pki / "etcd-client.crt",
        "etcd-keyfile": pki / "etcd-client.key",
        "kubelet-certificate-authority": pki / "node-ca.crt",
        "kubelet-client-certificate": pki / "node-client.crt",
        "kubelet-client-key": pki / "node-client.key",
        "kubelet-preferred-address-types": "InternalIP",
        # The aggregation layer: how it proves itself to an extension, and says who is asking.
        "proxy-client-cert-file": pki / "proxy-client.crt",
        "proxy-client-key-file": pki / "proxy-client.key",
        "requestheader-client-ca-file": pki / "proxy-ca.crt",
        "requestheader-allowed-names": "kube-apiserver",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": pki / "tokens.key",
        "service-account-signing-key-file": pki / "tokens.key",
        "service-cluster-ip-range": "10.96.0.0/16",
        "endpoint-reconciler-type": "none",  # an endpoint may not be a loopback address
        "allow-privileged": "true",
        "profiling": "false",
        "shutdown-watch-termination-grace-period": "1s",
    }


def _client(kubeconfig: Path) -> dict[str, object]:
    return {
        "kubeconfig": kubeconfig,
        "secure-port": 0,  # no server at all
        "leader-elect": "false",
        "kube-api-qps": 5000,
        "kube-api-burst": 10000,
    }


def _controllers(pki: Path) -> dict[str, object]:
    return {
        # These two would retry for ever, as every pod's address is a loopback address.
        "controllers": "*,-endpoints-controller,-endpointslice-controller",
        "root-ca-file": pki / "api-ca.crt",
        "service-account-private-key-file": pki / "tokens.key",
        "flex-volume-plugin-dir": pki.parent / "volume-plugins",  # it would create one in /usr
    }
