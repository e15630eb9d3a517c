"""Whether the controller may do all that its role says: as its own account, or else as the user."""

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
    who: Json = {}
    if namespace:
        groups = ["system:authenticated", "system:serviceaccounts"]
        groups.append(f"system:serviceaccounts:{namespace}")
        who = {"user": f"system:serviceaccount:{namespace}:{installation.NAME}", "groups": groups}
    reviews = Resource(_API_VERSION, "subjectaccessreviews" if who else "selfsubjectaccessreviews")

    async def ask(need: Json) -> None:
        reply = await client.create(reviews, "", {"spec": {"resourceAttributes": need, **who}})
        if not msgspec.json.decode(reply)["status"].get("allowed"):
            what = ".".join(filter(None, (need["resource"], need["group"])))
            denied["/".join(filter(None, (what, need["subresource"])))].add(need["verb"])

    await for_each_parallel(_needs(), ask)
    return denied


def _needs() -> Iterator[Json]:
    for rule in rbac.controller():
        parts = rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""]), rule["verbs"]
        for group, resource, name, verb in itertools.product(*parts):
            plural, _, part = resource.partition("/")
            yield {
                "group": group,
                "resource": plural,
                "subresource": part,
                "name": name,
                "verb": verb,
            }
