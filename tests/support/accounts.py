"""The shipped roles and policies, and credentials that have no more rights than they give."""

import json

import yaml

from muster.api.installation import names as installation
from muster.install import apply as install_apply
from muster.install.manifests import rbac, release
from muster.install.manifests.values import Values
from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.support.manifests import manifest

# The tests' controller is outside the cluster, and so registers its own webhook.
REGISTRAR = installation.manifest(
    f"{rbac.GROUP}/v1",
    "ClusterRoleBinding",
    installation.REGISTRAR,
    roleRef={"apiGroup": rbac.GROUP, "kind": "ClusterRole", "name": installation.REGISTRAR},
    subjects=[
        {"kind": "ServiceAccount", "name": installation.NAME, "namespace": installation.NAMESPACE}
    ],
)


def of_controller(plane):
    """The kubeconfig of muster's service account, once `grant` has run."""
    return plane.folder / "muster.kubeconfig"


async def grant(plane):
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        parts = release.parts(installation.NAMESPACE, release.inputs_of(Values()))
        rules = [*parts["roles"], *parts["policies"], REGISTRAR]
        await install_apply.apply(client, [release.namespace_of(installation.NAMESPACE), *rules])
        await log_in(
            client,
            plane.kubeconfig,
            installation.NAMESPACE,
            installation.NAME,
            of_controller(plane),
        )


async def with_role(kubectl, plane, role, folder, binding="RoleBinding"):
    """The kubeconfig of a new service account, which is named after the role that it has."""
    namespace = kubectl.namespace
    await kubectl.create(manifest("v1", "ServiceAccount", role))
    body = {
        "apiVersion": f"{rbac.GROUP}/v1",
        "kind": binding,
        "metadata": {
            "name": f"{namespace}-{role}",
            "namespace": namespace * (binding == "RoleBinding"),
        },
        "roleRef": {"apiGroup": rbac.GROUP, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": role, "namespace": namespace}],
    }
    await install_apply.apply(kubectl.client, [body])
    return await log_in(kubectl.client, plane.kubeconfig, namespace, role, folder / role)


async def log_in(client, admin_config, namespace, account, path):
    """Write a kubeconfig for a service account, in its own namespace."""
    tokens = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    reply = await client.write("POST", tokens, {"spec": {"expirationSeconds": 86400}})
    config = yaml.safe_load(admin_config.read_text())
    config["users"][0]["user"] = {"token": json.loads(reply)["status"]["token"]}
    config["contexts"][0]["context"]["namespace"] = namespace
    path.write_text(json.dumps(config))
    return path
