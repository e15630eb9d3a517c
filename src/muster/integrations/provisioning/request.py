"""The ProvisioningRequest that a check wants for a Workload, and whose an existing one is."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from muster import keys
from muster.api.autoscalers import provisioning_request as autoscaler
from muster.api.autoscalers.provisioning_request import PodTemplate, ProvisioningRequest
from muster.api.errors import BadField, abridged
from muster.api.k8s.conditions import find_condition
from muster.api.k8s.meta import Json, Meta, Object, seconds
from muster.api.kueue import constants as kueue
from muster.api.kueue.admission_checks import AdmissionCheckState
from muster.api.kueue.provisioning_config import SUBDOMAIN
from muster.api.kueue.workload import Workload
from muster.integrations.provisioning.check import Config
from muster.integrations.provisioning.templates import Group

_LONGEST_UNHASHED = 247


class Manifests(NamedTuple):
    templates: Sequence[Json]
    request: Json


def request_name(workload: Workload, entry: AdmissionCheckState) -> str:
    """Kueue's name for it, so that a request which Kueue made goes on after a take-over."""
    return _valid(f"{workload.metadata.name}-{entry.name}-{(entry.retry_count or 0) + 1}")


def _valid(name: str) -> str:
    if len(name) <= _LONGEST_UNHASHED and re.fullmatch(SUBDOMAIN, name):
        return name
    digest = hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()[:5]
    hashed = f"{name[:_LONGEST_UNHASHED]}-{digest}"
    return hashed if re.fullmatch(SUBDOMAIN, hashed) else re.sub("[^a-z0-9]", "-", hashed)


def workload_uid(stored: Object) -> str | None:
    """That of the Workload which it was made for, even if it has been orphaned since."""
    meta = stored.metadata
    if meta.labels.get(kueue.MANAGED) != "true":
        return None
    if owner := meta.controller:
        is_workload = owner.kind == Workload.KIND and owner.api_version.startswith(
            f"{kueue.GROUP}/"
        )
        return owner.uid if is_workload else None
    return meta.annotations.get(keys.QUOTA_RESERVATION, "").partition("/")[0] or None


def reserved_at(workload: Workload) -> float:
    reserved = find_condition(workload.status.conditions, "QuotaReserved")
    return seconds(reserved.last_transition_time if reserved else None)


def reservation_of(workload: Workload) -> str:
    """It differs each time that the Workload gets quota, whereas a request's name may repeat."""
    stats = workload.status.scheduling_stats
    evictions = sum(each.count for each in stats.evictions) if stats else 0
    return f"{workload.metadata.uid}/{reserved_at(workload):.0f}/{evictions}"


def digest_of(config: Config, groups: Sequence[Group]) -> str:
    """Of what is asked. The stored spec will not do, since a webhook may have changed it."""
    asked = [config.provisioning_class_name, config.parameters, [g[:2] for g in groups]]
    return hashlib.blake2s(msgspec.json.encode(asked, order="sorted"), digest_size=8).hexdigest()


def own_parameters(annotations: Mapping[str, str]) -> dict[str, str]:
    prefix = kueue.PROVISIONING_PARAMETER
    return {k.removeprefix(prefix): v for k, v in annotations.items() if k.startswith(prefix)}


def manifests(
    workload: Workload, name: str, config: Config, groups: Sequence[Group], own: Mapping[str, str]
) -> Manifests:
    """The admin's parameters win over the job's `own`. Raises `BadField`."""
    parameters = {**own, **config.parameters}
    _check_limits(parameters, groups)
    meta = Meta(
        name,
        workload.metadata.namespace,
        labels={kueue.MANAGED: "true"},
        annotations={
            keys.QUOTA_RESERVATION: reservation_of(workload),
            keys.REQUEST_DIGEST: digest_of(config, groups),
        },
        owner_references=(replace(workload.reference(), controller=True),),
    )
    names = [_valid(f"ppt-{name}-{group.roles[0]}") for group in groups]
    pod_sets = (
        autoscaler.PodSet(autoscaler.TemplateReference(each), group.pods)
        for each, group in zip(names, groups, strict=True)
    )
    spec = autoscaler.ProvisioningRequestSpec(
        config.provisioning_class_name, tuple(pod_sets), parameters
    )
    templates = [
        _manifest(PodTemplate, replace(meta, name=each), template=group.template)
        for each, group in zip(names, groups, strict=True)
    ]
    return Manifests(templates, _manifest(ProvisioningRequest, meta, spec=spec))


def _manifest(kind: type[Object], meta: Meta, **parts: object) -> Json:
    whole = {"apiVersion": kind.API_VERSION, "kind": kind.KIND, "metadata": meta, **parts}
    manifest: Json = msgspec.to_builtins(whole)
    return manifest


def _check_limits(parameters: Mapping[str, str], groups: Sequence[Group]) -> None:
    prefix = kueue.PROVISIONING_PARAMETER
    for key, value in parameters.items():
        if len(value) > autoscaler.LONGEST_PARAMETER:
            raise BadField(
                f"the annotation {prefix}{abridged(key)} has {len(value)} characters; shorten it to"
                f" {autoscaler.LONGEST_PARAMETER}"
            )
    if len(parameters) > autoscaler.MOST_PARAMETERS:
        raise BadField(
            f"a ProvisioningRequest takes {autoscaler.MOST_PARAMETERS} parameters, and this would"
            f" have {len(parameters)}; remove some of the annotations {prefix}*"
        )
    if len(groups) > autoscaler.MOST_POD_SETS:
        raise BadField(
            f"a ProvisioningRequest takes {autoscaler.MOST_POD_SETS} pod sets, and this would have"
            f" {len(groups)}; use fewer roles, or have an admin set podSetMergePolicy"
        )
