"""What a node has in `/etc` beyond the machine's own files."""

import json
import resource
import secrets
import subprocess

from muster.kube import certificates
from tests.real import image, network

HEARTBEAT = 2


def write(folder, number, infra):
    address = network.node_address(number)
    identity = certificates.issue(infra.authority, "kubelet", hosts=[address])
    files = {
        "machine-id": secrets.token_hex(16),
        "resolv.conf": f"nameserver {network.HUB}\n",
        "cni/muster/pods.conflist": json.dumps(_pod_network(number)),
        "containerd/config.toml": _CONTAINERD,
        "containerd/base.json": json.dumps(_base_spec(infra)),
        "kubernetes/kubelet.crt": identity.certificate,
        "kubernetes/kubelet.key": identity.key,
        "kubernetes/kubelet.json": json.dumps(_kubelet(address, infra)),
        "kubernetes/proxy.json": json.dumps(_proxy(infra)),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


# Root may lack CAP_SYS_RESOURCE, and then can neither lower an OOM score nor raise a limit.
_OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[1]

_CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"] # it would create /opt/containerd

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image.IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/etc/cni/muster" }}

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/etc/containerd/base.json"
"""


def _base_spec(infra):
    spec = json.loads(subprocess.check_output([infra.programs / "usr/bin/ctr", "oci", "spec"]))
    del spec["process"]["rlimits"]  # 1024 open files, where a pod would inherit the runtime's
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["destination"] != "/run"]
    spec["mounts"] += image.mounts(infra.shared)
    return spec


def _pod_network(number):
    addresses = {
        "type": "host-local",
        "subnet": network.pod_range(number),
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}


def _kubelet(address, infra):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": address,
        "tlsCertFile": "/etc/kubernetes/kubelet.crt",
        "tlsPrivateKeyFile": "/etc/kubernetes/kubelet.key",
        "authentication": {
            "x509": {"clientCAFile": str(infra.plane.pki / "node-ca.crt")},
            "webhook": {"enabled": False},
        },
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "maxOpenFiles": _OPEN_FILES,
        "makeIPTablesUtilChains": False,
        "clusterDNS": [network.HUB],
        "clusterDomain": "cluster.local",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "nodeLeaseDurationSeconds": 4 * HEARTBEAT,
        "nodeStatusUpdateFrequency": f"{HEARTBEAT}s",
        "nodeStatusReportFrequency": "5m",
        # The disk is the machine's. However full it is, keep the pods, and images we cannot pull.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
    }


def _proxy(infra):
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": str(infra.kubeconfig)},
        "mode": "nftables",
        "clusterCIDR": network.PODS,
        "oomScoreAdj": 0,
        # Zero leaves them alone. The size of the table is the whole machine's.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }
