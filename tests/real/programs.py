"""The programs of a node, unpacked into muster's cache. Nothing is installed on the machine."""

import shutil
import sys

from muster.local import binaries
from tests.support import debian

DEBIAN = (
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "nftables",
    "openmpi-bin",
    "openssh-client",
    "openssh-server",
    "runc",
)
CONDA = (f"kubernetes-node=={binaries.KUBERNETES}", "coredns==1.8.4")
FROM_CONDA = ("coredns", "kube-proxy", "kubelet")


def ensure():
    """A root folder. Its `usr`, laid over the machine's own, is a node's `/usr`."""
    return debian.cached("real-nodes", (DEBIAN, CONDA), _install)


def _install(staging):
    root = debian.unpack(DEBIAN, staging)
    for name in ("mpirun", "mpiexec"):  # the package's install script would make these
        (root / "usr/bin" / name).symlink_to(f"{name}.openmpi")

    debian.run(sys.executable, "-P", "-m", "muster.local.download", staging / "conda", *CONDA)
    for name in FROM_CONDA:
        shutil.copy(staging / "conda/prefix/bin" / name, root / "usr/bin")
    return root
