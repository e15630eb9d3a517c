"""The image that every node has, and what the runtime mounts into every container.

The image is little more than an `/etc`. The programs come from the machine, by mounts that no
manifest has to name, so a test's pods look like a user's.
"""

import compileall
import hashlib
import io
import json
import platform
import py_compile
import sys
import tarfile
import zipfile
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hatchling.builders.wheel import WheelBuilder

from tests.support.debian import MERGED_INTO_USR

IMAGE = "localhost/machine:test"
MUSTER = "localhost/muster:test"
UNCHECKED = py_compile.PycInvalidationMode.UNCHECKED_HASH  # the layer keeps no dates
CHECKOUT = Path(__file__).parents[2]

_FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n",
    "etc/group": "root:x:0:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "etc/ssh/sshd_config": "HostKey /etc/ssh/ssh_host_ed25519_key\nPasswordAuthentication no\n",
    # Open MPI would otherwise spend seconds looking for fast interconnects.
    "etc/openmpi/openmpi-mca-params.conf": "pml = ob1\nbtl = tcp,self\nosc = ^ucx\n",
}


def mounts(shared):
    """For an OCI runtime spec. Each folder has the same path in a container as outside."""
    wanted = {Path(p) for p in ("/usr", "/etc/alternatives", sys.prefix, sys.base_prefix, CHECKOUT)}
    modes = {p: "ro" for p in sorted(wanted) if wanted.isdisjoint(p.parents)} | {shared: "rw"}
    return [
        {"type": "bind", "source": str(path), "destination": str(path), "options": ["bind", mode]}
        for path, mode in modes.items()
    ]


def machine(programs):
    path = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/sbin:/usr/bin"
    settings = {"Env": [f"PATH={path}", "LANG=C.UTF-8"], "Cmd": ["/busybox", "sleep", "1000000"]}
    return archive(IMAGE, _machine_files(programs), settings)


def muster(programs, folder):
    """What the Dockerfile builds, but that Python and the dependencies are the machine's."""
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as files:
        files.extractall(folder / "muster")
    compileall.compile_dir(folder / "muster", quiet=1, invalidation_mode=UNCHECKED)
    layer = io.BytesIO(_machine_files(programs))
    with tarfile.open(fileobj=layer, mode="a") as tar:
        for path in filter(Path.is_file, (folder / "muster").rglob("*")):
            _add(tar, str(path.relative_to(folder)), path.read_bytes())
    settings = {"Env": ["PYTHONPATH=/muster"], "Entrypoint": [sys.executable, "-m", "muster"]}
    return archive(MUSTER, layer.getvalue(), settings)


def archive(name, layer, settings):
    """An image as `docker save` writes it, from a tar of its files and an OCI `config`."""
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    contents = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    saved = io.BytesIO()
    with tarfile.open(fileobj=saved, mode="w") as tar:
        _add(tar, "manifest.json", json.dumps(contents).encode())
        _add(tar, "config.json", json.dumps(config).encode())
        _add(tar, "layer.tar", layer)
    return saved.getvalue()


def _machine_files(programs):
    host_key = Ed25519PrivateKey.generate().private_bytes(
        Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()
    )
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name in ("etc", "etc/ssh", "etc/openmpi", "root", "run", "run/sshd"):
            _add(tar, name, type=tarfile.DIRTYPE, mode=0o755)
        _add(tar, "tmp", type=tarfile.DIRTYPE, mode=0o1777)
        for name in MERGED_INTO_USR:
            _add(tar, name, type=tarfile.SYMTYPE, linkname=f"usr/{name}")
        for name, text in _FILES.items():
            _add(tar, name, text.encode())
        _add(tar, "etc/ssh/ssh_host_ed25519_key", host_key, mode=0o600)
        # A pod's sandbox gets none of the mounts, so what it runs is static, and in the image.
        _add(tar, "busybox", (programs / "usr/bin/busybox").read_bytes(), mode=0o755)
    return layer.getvalue()


def _add(tar, name, data=b"", **fields):
    entry = tarfile.TarInfo(name)
    for field, value in {"size": len(data), **fields}.items():
        setattr(entry, field, value)
    tar.addfile(entry, io.BytesIO(data))
