"""Checking that the controller has every permission in its RBAC role.

If muster is installed, this asks about its ServiceAccount. Otherwise it asks about the user, whose
credentials `muster controller` would run with.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from muster.api.installation import names as installation
from muster.api.k8s.meta import Json
from muster.cli.check.findings import Finding
from muster.install import apply as install_apply
from muster.install.manifests import rbac
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import Resource

_API_VERSION = "authorization.k8s.io/v1"


async def check(client: Client) -> list[Finding]:
    try:
        installed = await install_apply.find(client)
        denied = await _denied(client, installed and installed.namespace)
    except Forbidden:
        return [Finding("warning", "the controller's permissions were not checked; you may not")]
    if not denied:
        return []
    lacks = "; ".join(
        f"{', '.join(sorted(verbs))} {what}" for what, verbs in sorted(denied.items())
    )
    if installed:
        account = f"ServiceAccount {installed.namespace}/{installation.NAME}"
        return [Finding("error", f"it may not {lacks}. Install muster again", object=account)]
    return [Finding("warning", f"a controller with your credentials could not {lacks}")]


async def _denied(client: Client, namespace: str | None) -> dict[str, set[str]]:
    denied = defaultdict(set)
    subject: Json = {}
    if namespace:
        groups = ["system:authenticated", "system:serviceaccounts"]
        groups.append(f"system:serviceaccounts:{namespace}")
        subject = {
            "user": f"system:serviceaccount:{namespace}:{installation.NAME}",
            "groups": groups,
        }
    reviews = Resource(
        _API_VERSION, "subjectaccessreviews" if subject else "selfsubjectaccessreviews"
    )

    async def review(attributes: Json) -> None:
        reply = await client.create(
            reviews, "", {"spec": {"resourceAttributes": attributes, **subject}}
        )
        if not msgspec.json.decode(reply)["status"].get("allowed"):
            what = ".".join(filter(None, (attributes["resource"], attributes["group"])))
            denied["/".join(filter(None, (what, attributes["subresource"])))].add(
                attributes["verb"]
            )

    await for_each_parallel(_required_access(), review)
    return denied


def _required_access() -> Iterator[Json]:
    for rule in rbac.controller():
        parts = rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""]), rule["verbs"]
        for group, resource, name, verb in itertools.product(*parts):
            plural, _, subresource = resource.partition("/")
            yield {
                "group": group,
                "resource": plural,
                "subresource": subresource,
                "name": name,
                "verb": verb,
            }
