"""The schema of the ProvisioningRequestConfig, which says how a check asks an autoscaler."""

from typing import Annotated, Literal

from msgspec import Meta, field

from muster.api.autoscalers.provisioning_request import LONGEST_PARAMETER, MOST_PARAMETERS
from muster.api.k8s.meta import Column, Model
from muster.api.kueue import constants as kueue
from muster.api.kueue.queues import KueueObject, ResourceName
from muster.api.schema.crd import keyed_by, schema

SUBDOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_LABEL_KEY = rf"^({SUBDOMAIN}/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$"
_Natural = Annotated[int, Meta(ge=0, le=kueue.INT32_MAX)]
_Parameter = Annotated[str, Meta(max_length=LONGEST_PARAMETER)]


class RetryStrategy(Model):
    backoff_limit_count: _Natural = 3
    backoff_base_seconds: _Natural = 60
    backoff_max_seconds: _Natural = 1800

    def pause(self, retries: int) -> int:
        """In seconds, after that many earlier retries."""
        return min(self.backoff_base_seconds << min(retries, 31), self.backoff_max_seconds)


class NodeSelectorUpdate(Model):
    key: Annotated[str, Meta(max_length=317, pattern=_LABEL_KEY)]
    value_from_provisioning_class_detail: Annotated[str, Meta(min_length=1, max_length=32768)]


class PodSetUpdates(Model):
    node_selector: Annotated[
        tuple[NodeSelectorUpdate, ...], Meta(max_length=8), keyed_by("key")
    ] = ()


class ProvisioningRequestConfigSpec(Model):
    RULES = (("has(self.provisioningClassName)", "provisioningClassName is required"),)

    provisioning_class_name: Annotated[str, Meta(max_length=253, pattern=f"^{SUBDOMAIN}$")] = ""
    parameters: Annotated[dict[str, _Parameter], Meta(max_length=MOST_PARAMETERS)] = field(
        default_factory=dict
    )
    managed_resources: Annotated[
        tuple[ResourceName, ...], Meta(max_length=100), schema(x_list_type="set")
    ] = ()
    retry_strategy: Annotated[RetryStrategy, schema(default={})] = field(
        default_factory=RetryStrategy
    )
    pod_set_updates: PodSetUpdates = field(default_factory=PodSetUpdates)
    pod_set_merge_policy: (
        Literal["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"] | None
    ) = None


class ProvisioningRequestConfig(KueueObject):
    KIND = "ProvisioningRequestConfig"
    PLURAL = "provisioningrequestconfigs"
    SHORT_NAMES = ("prc",)
    COLUMNS = (
        Column("Class", ".spec.provisioningClassName"),
        Column("Age", ".metadata.creationTimestamp", "date"),
    )
    RULES = (("has(self.spec)", "spec.provisioningClassName is required"),)

    spec: ProvisioningRequestConfigSpec = field(default_factory=ProvisioningRequestConfigSpec)
