"""Whether an AdmissionCheck is this one, and which config it has."""

from collections.abc import Callable
from typing import NamedTuple

from muster.api.autoscalers.provisioning_request import ProvisioningRequest
from muster.api.kueue import constants as kueue
from muster.api.kueue.admission_checks import AdmissionCheck
from muster.api.kueue.provisioning_config import (
    ProvisioningRequestConfig,
    ProvisioningRequestConfigSpec,
)

_KIND = ProvisioningRequestConfig.KIND


class Inactive(NamedTuple):
    reason: str
    message: str


Config = ProvisioningRequestConfigSpec


def bad_reference(check: AdmissionCheck) -> str:
    """What is wrong with its `spec.parameters`, if anything."""
    named = check.spec.parameters
    if named and (named.api_group, named.kind) == (kueue.GROUP, _KIND):
        return ""
    return f"spec.parameters must name a {_KIND} of the apiGroup {kueue.GROUP}"


def config_of(
    check: AdmissionCheck, find: Callable[[str], ProvisioningRequestConfig | None], *, served: bool
) -> Config | Inactive:
    """`served` says whether the cluster has ProvisioningRequests."""
    named = check.spec.parameters
    if named is None or bad_reference(check):
        return Inactive("BadParametersRef", bad_reference(check))
    if (config := find(named.name)) is None:
        return Inactive("BadParametersRef", f"{_KIND} {named.name} does not exist; create it")
    if config.unreadable:
        text = f"{_KIND} {named.name} is malformed: {config.unreadable}; correct that field"
        return Inactive("BadParametersRef", text)
    if not served:
        text = (
            f"muster cannot list the ProvisioningRequests of {ProvisioningRequest.API_VERSION};"
            " install the cluster autoscaler's CRD for them"
        )
        return Inactive("NoProvisioningRequests", text)
    return config.spec
