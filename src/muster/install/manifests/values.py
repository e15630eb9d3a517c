"""What an operator chooses: the chart's values, which `muster install --values` reads too."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Model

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
    history_secret: Annotated[str, Meta(min_length=1)] = "muster-history"
    reset_values: bool = False  # an upgrade starts from the defaults, and not from what is there


def as_json(values: Values) -> Json:
    """As in a values file, with nothing left out."""
    return {f.encode_name: getattr(values, f.name) for f in msgspec.structs.fields(values)}


def read_values(written: Json, origin: str, installed: Json | None = None) -> Values:
    """The written values override the installed ones, which override the defaults."""
    kept = {} if written.get("resetValues") is True else installed or {}
    defaults = as_json(Values())
    misspelt = dict.fromkeys(written.keys() - defaults.keys())  # an error even if it is null
    try:
        values = msgspec.convert(_merged(defaults | kept, written) | misspelt, Values)
    except msgspec.ValidationError as error:
        raise BadField(f"{origin}: {error}") from None
    for name in values.files:
        if name == CONFIG_FILE or not re.fullmatch(r"\w[-.\w]*", name, re.ASCII):
            raise BadField(f"{origin}: {name!r} cannot be one of `files`; choose another name")
    return values


def _merged(before: Json, written: Json) -> Json:
    """As Helm does it: mappings are merged, and null removes what is there."""
    merged = dict(before)
    for key, value in written.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = _merged(old if isinstance(old := before.get(key), dict) else {}, value)
        else:
            merged[key] = value
    return merged
