"""What an operator chooses: the chart's values, which `muster install --values` reads too."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from muster.formats.objects import BadField, Json, Model

CONFIG_FILE = "config.yaml"


def _resources() -> Json:
    return {"requests": {"cpu": "500m", "memory": "512Mi"}}


class Values(Model, forbid_unknown_fields=True):
    image: str = ""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: list[dict[str, str]] = field(default_factory=list)
    replicas: Annotated[int, Meta(ge=0)] = 2
    resources: Json = field(default_factory=_resources)
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: list[Json] = field(default_factory=list)
    priority_class_name: str = ""
    config: Json = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    clearml_secret: Annotated[str, Meta(min_length=1)] = "clearml"


def spelled(values: Values) -> Json:
    """As in a values file, with nothing left out."""
    return {f.encode_name: getattr(values, f.name) for f in msgspec.structs.fields(values)}


def read_values(written: Json, origin: str) -> Values:
    try:
        values = msgspec.convert(_merged(spelled(Values()), written), Values)
    except msgspec.ValidationError as error:
        raise BadField(f"{origin}: {error}") from None
    for name in values.files:
        if name == CONFIG_FILE or not re.fullmatch(r"\w[-.\w]*", name, re.ASCII):
            raise BadField(f"{origin}: {name!r} cannot be one of `files`; choose another name")
    return values


def _merged(defaults: Json, written: Json) -> Json:
    """As Helm does it: mappings are merged, and null removes a default."""
    merged = dict(defaults)
    for key, value in written.items():
        if value is None and key in defaults:
            del merged[key]
        elif isinstance(value, dict) and isinstance(defaults.get(key), dict):
            merged[key] = _merged(defaults[key], value)
        else:
            merged[key] = value
    return merged
