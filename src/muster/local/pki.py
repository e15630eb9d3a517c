"""The local cluster's certificates and kubeconfigs.

Each service trusts an authority of its own, so the admin's certificate opens the API server and
neither etcd nor the nodes. The authorities' keys are never stored: every boot makes new ones.
"""

import base64
import ssl
from pathlib import Path

import yaml

from muster.kube.certificates import Identity, authority, issue
from muster.local.layout import write_private
from muster.local.ports import LOOPBACK

API_HOSTS = (LOOPBACK, "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc")


def write_all(folder: Path, url: str) -> None:
    """`NAME.crt`, `NAME.key` and `NAME.kubeconfig` for everyone, for an API server at `url`."""
    folder.mkdir(mode=0o700, exist_ok=True)
    services = ("api", "etcd", "peer", "node", "proxy")
    roots = {name: authority(f"muster-{name}-ca") for name in services}
    for name, root in roots.items():
        write_private(folder / f"{name}-ca.crt", root.certificate)

    identities = {
        "api": issue(roots["api"], "kube-apiserver", hosts=API_HOSTS),
        "etcd": issue(roots["etcd"], "etcd", hosts=[LOOPBACK]),
        "etcd-client": issue(roots["etcd"], "kube-apiserver"),
        "peer": issue(roots["peer"], "etcd", hosts=[LOOPBACK]),
        "node": issue(roots["node"], "nodes", hosts=[LOOPBACK]),
        "node-client": issue(roots["node"], "kube-apiserver"),
        "proxy-client": issue(roots["proxy"], "kube-apiserver"),
    }
    for name, identity in identities.items():
        write_private(folder / f"{name}.crt", identity.certificate)
        write_private(folder / f"{name}.key", identity.key)

    masters = ["system:masters"]
    users = {
        "admin": issue(roots["api"], "admin", groups=masters),
        # One identity for all its controllers spares a token request for each at every boot.
        "controllers": issue(roots["api"], "system:kube-controller-manager", groups=masters),
        "scheduler": issue(roots["api"], "system:kube-scheduler"),
    }
    for name, user in users.items():
        write_private(folder / f"{name}.kubeconfig", _kubeconfig(url, roots["api"], user))

    if not (folder / "tokens.key").exists():  # kept, so that tokens outlast a restart
        write_private(folder / "tokens.key", authority("tokens").key)


def node_tls(folder: Path) -> ssl.SSLContext:
    """For the nodes' server, which answers the API server and no one else."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "node-ca.crt")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(folder / "node.crt", folder / "node.key")
    return context


def _kubeconfig(url: str, root: Identity, user: Identity) -> str:
    def data(pem: str) -> str:
        return base64.b64encode(pem.encode()).decode()

    name = "muster-local"
    cluster = {"server": url, "certificate-authority-data": data(root.certificate)}
    secrets = {"client-certificate-data": data(user.certificate), "client-key-data": data(user.key)}
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": secrets}],
        }
    )
