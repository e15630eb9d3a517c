"""The programs of a node, unpacked into muster's cache. Nothing is installed on the machine."""

import fcntl
import hashlib
import platform
import shutil
import subprocess
import sys

from muster.local import binaries
from muster.local.child import die_with_parent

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
MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")


def ensure():
    """A root folder. Its `usr`, laid over the machine's own, is a node's `/usr`."""
    # apt fetches only the dependencies that this system lacks, so the tree suits no other.
    recipe = (DEBIAN, CONDA, platform.machine(), platform.freedesktop_os_release()["PRETTY_NAME"])
    root = binaries.cache() / f"real-nodes-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    staging = root.with_name("real-nodes-installing")
    root.parent.mkdir(parents=True, exist_ok=True)
    with root.with_name("real-nodes.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            shutil.rmtree(staging, ignore_errors=True)
            try:
                _install(staging).rename(root)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    return root


def _install(staging):
    root = staging / "root"
    for name in MERGED_INTO_USR:
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")

    for package in _download_debian(staging / "apt"):
        files = _run("dpkg-deb", "--fsys-tarfile", package)
        _run("tar", "--extract", "--keep-directory-symlink", f"--directory={root}", stdin=files)
    for name in ("mpirun", "mpiexec"):  # the package's install script would make these
        (root / "usr/bin" / name).symlink_to(f"{name}.openmpi")

    _run(sys.executable, "-P", "-m", "muster.local.download", staging / "conda", *CONDA)
    for name in FROM_CONDA:
        shutil.copy(staging / "conda/prefix/bin" / name, root / "usr/bin")
    return root


def _download_debian(folder):
    """With an index of its own, as the machine's may be missing or stale."""
    for name in ("lists", "archives"):
        (folder / name / "partial").mkdir(parents=True)
    settings = {
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
        "Debug::NoLocking": "true",
        "Acquire::Retries": 3,
    }
    apt = ["apt-get", "--yes", *(f"--option={name}={value}" for name, value in settings.items())]
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *DEBIAN)
    return sorted((folder / "archives").glob("*.deb"))


def _run(*command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, preexec_fn=die_with_parent())
    assert done.returncode == 0, f"{command}: {(done.stdout + done.stderr)[-2000:].decode()}"
    return done.stdout
