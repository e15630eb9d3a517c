"""Kueue's settings, from the ConfigMap that its Deployment mounts."""

import contextlib

import msgspec

from muster.api.documents import BadDocument, read_documents
from muster.controller.config import KUEUES_GROUP, Settings
from muster.integrations.workload.integration import KUEUE
from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.resource import CONFIG_MAPS, Json, Key
from muster.migration.plan.incumbents import Deployment

_HEADING = {"apiVersion", "kind"}
_SECTIONS = {field.encode_name for field in msgspec.structs.fields(Settings)}
_SHARED = _SECTIONS - {"leaderElection"}  # muster has its own Lease


async def of_kueue(client: Client, controllers: list[Deployment]) -> Json:
    """The sections that muster reads too. Empty if it has none of those."""
    for deployment in (each for each in controllers if each.runs(KUEUE.images)):
        for volume in deployment.spec.template["spec"].get("volumes", ()):
            if name := volume.get("configMap", {}).get("name"):
                with contextlib.suppress(NotFound):
                    key = Key(deployment.metadata.namespace, name)
                    config_map = await client.get(CONFIG_MAPS, key, Json)
                    if found := _settings_in(config_map.get("data", {})):
                        return found
    return {}


def _settings_in(files: dict[str, str]) -> Json:
    for name, text in files.items():
        with contextlib.suppress(BadDocument):  # some other file
            for body, _ in read_documents(text.encode(), name):
                is_kueues = str(body.get("apiVersion")).startswith(f"{KUEUES_GROUP}/")
                if is_kueues and body.keys() & (_SHARED - _HEADING):
                    return {key: value for key, value in body.items() if key in _SHARED}
    return {}
