"""The ConfigMaps, Secrets and tokens that a pod refers to."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.resource import CONFIG_MAPS, SECRETS, Json, Key, Resource
from muster.local.node.pod import Missing, Pod

SERVICE_ACCOUNTS = Resource("v1", "serviceaccounts")
CONFIG_MAP, SECRET = "ConfigMap", "Secret"
TOKEN_LIFETIME = 365 * 24 * 3600  # a token is never renewed; it ends with its pod in any case


class _ConfigMap(msgspec.Struct, rename="camel"):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}


class _Secret(msgspec.Struct):
    data: dict[str, bytes | None] = {}


@dataclass(frozen=True)
class Sources:
    """The objects that were fetched.

    A `reference` is from a pod: a `name`, and maybe `optional`.
    """

    namespace: str
    objects: Mapping[tuple[str, str], Mapping[str, bytes]] = field(default_factory=dict)
    tokens: Mapping[str, str] = field(default_factory=dict)  # by audience

    def whole(self, kind: str, reference: Json) -> Mapping[str, bytes]:
        name = reference.get("name", "")
        if (kind, name) not in self.objects and not reference.get("optional"):
            raise Missing(f'{kind.lower()} "{name}" not found')
        return self.objects.get((kind, name), {})

    def entry(self, kind: str, reference: Json, key: str) -> bytes | None:
        value = self.whole(kind, reference).get(key)
        if value is None and not reference.get("optional"):
            raise Missing(f"couldn't find key {key} in {kind} {self.namespace}/{reference['name']}")
        return value


async def fetch(
    client: Client, pod: Pod, names: Iterable[tuple[str, str]], audiences: Iterable[str] = ()
) -> Sources:
    namespace, objects = pod.metadata.namespace, {}
    for kind, name in set(names):
        with contextlib.suppress(NotFound):
            objects[kind, name] = await _read(client, kind, Key(namespace, name))
    tokens = {audience: await _token(client, pod, audience) for audience in set(audiences)}
    return Sources(namespace, objects, tokens)


async def _read(client: Client, kind: str, key: Key) -> dict[str, bytes]:
    if kind == SECRET:
        secret = await client.get(SECRETS, key, _Secret)
        return {name: value or b"" for name, value in secret.data.items()}
    found = await client.get(CONFIG_MAPS, key, _ConfigMap)
    return {name: text.encode() for name, text in found.data.items()} | found.binary_data


async def _token(client: Client, pod: Pod, audience: str) -> str:
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.metadata.name, "uid": pod.metadata.uid}
    spec = {
        "audiences": [audience] if audience else [],
        "boundObjectRef": owner,
        "expirationSeconds": TOKEN_LIFETIME,
    }
    path = SERVICE_ACCOUNTS.path(pod.metadata.namespace, pod.spec.service_account_name, "token")
    reply = await client.write("POST", path, {"spec": spec})
    return str(msgspec.json.decode(reply)["status"]["token"])
