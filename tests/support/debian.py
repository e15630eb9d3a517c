"""Debian's packages, unpacked into muster's cache. Nothing is installed on the machine."""

import fcntl
import hashlib
import platform
import shutil
import subprocess

from muster.local import binaries
from muster.local.child import die_with_parent

MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")


def cached(name, recipe, install):
    """The folder that `install(staging)` returns. It is made once for each recipe."""
    # apt fetches only the dependencies that this system lacks, so the tree suits no other.
    recipe = (*recipe, platform.machine(), platform.freedesktop_os_release()["PRETTY_NAME"])
    root = binaries.cache() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    staging = root.with_name(f"{name}-installing")
    root.parent.mkdir(parents=True, exist_ok=True)
    with root.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            shutil.rmtree(staging, ignore_errors=True)
            try:
                install(staging).rename(root)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    return root


def unpack(packages, staging):
    root = staging / "root"
    for name in MERGED_INTO_USR:
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for package in _download(packages, staging / "apt"):
        files = run("dpkg-deb", "--fsys-tarfile", package)
        run("tar", "--extract", "--keep-directory-symlink", f"--directory={root}", stdin=files)
    return root


def _download(packages, folder):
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
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
    return sorted((folder / "archives").glob("*.deb"))


def run(*command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, preexec_fn=die_with_parent())
    assert done.returncode == 0, f"{command}: {(done.stdout + done.stderr)[-2000:].decode()}"
    return done.stdout
