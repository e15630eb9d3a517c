"""Finding the control plane's programs, and installing them on first use."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from muster.local.child import die_with_parent
from muster.local.errors import LocalClusterError

KUBERNETES = "1.34.3"
PACKAGES = {
    "kubernetes-server": KUBERNETES,
    "kubernetes-client": KUBERNETES,
    "etcd": "3.4.16",
    "bubblewrap": "0.11.1",
}
PROGRAMS = (
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "bwrap",
)
USE_ANOTHER_CLUSTER = (
    "Any other cluster will do instead: make one (for instance with `kind create cluster`), run "
    "`muster install --crds-only`, keep `muster controller` running, and leave out --local."
)


def ensure(folder: Path | None = None) -> Path:
    """The folder with all of `PROGRAMS`: the one given, else `$MUSTER_BINARIES`, else our own."""
    if sys.platform != "linux":
        system = f"{platform.system()} on {platform.machine()}"
        raise LocalClusterError(
            f"the local cluster needs Linux: there are no binaries for {system}. "
            + USE_ANOTHER_CLUSTER
        )
    if named := folder or os.environ.get("MUSTER_BINARIES"):
        folder = Path(named).expanduser().absolute()
        if missing := _missing(folder):
            raise LocalClusterError(
                f"the binaries folder {folder} lacks {', '.join(missing)}. Put them there as "
                "executables, or name no folder (nor $MUSTER_BINARIES) to have them installed."
            )
        return folder

    prefix = cache() / "-".join([platform.machine(), *dict.fromkeys(PACKAGES.values())])
    if _missing(prefix / "bin"):
        try:
            _install_once(prefix)
        except OSError as error:
            raise LocalClusterError(
                f"cannot install into {cache()}: {error.strerror}. "
                "Set $XDG_CACHE_HOME to a folder that you can write, with 1 GB free."
            ) from None
    return prefix / "bin"


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "muster"


def _missing(folder: Path) -> list[str]:
    return [program for program in PROGRAMS if not shutil.which(folder / program)]


def _install_once(prefix: Path) -> None:
    """Install into a staging folder and rename it, so that no half install is ever used."""
    staging = prefix.with_name("installing")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name("install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _missing(prefix / "bin"):
            return
        shutil.rmtree(staging, ignore_errors=True)
        try:
            _download(staging)
            for program in (staging / "prefix" / "bin").iterdir():
                if program.name not in PROGRAMS:  # kubelet, kubeadm and others: half of the size
                    program.unlink()
            shutil.rmtree(prefix, ignore_errors=True)
            (staging / "prefix").rename(prefix)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _download(staging: Path) -> None:
    print(f"Installing Kubernetes {KUBERNETES} from conda-forge into {cache()}", file=sys.stderr)
    specs = [f"{name}=={version}" for name, version in PACKAGES.items()]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "muster.local.download", staging, *specs],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=die_with_parent(),
    )
    if done.returncode:
        cause = done.stdout.strip() or "the install was interrupted"
        raise LocalClusterError(
            f"cannot install the local cluster: {cause}\n"
            f"If you have {', '.join(PROGRAMS)} in one folder, set $MUSTER_BINARIES to it. "
            + USE_ANOTHER_CLUSTER
        )
