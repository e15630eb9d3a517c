"""The cluster autoscaler's ProvisioningRequest, which asks for room for many pods at once."""

from msgspec import field

from muster.api.k8s.conditions import Condition
from muster.api.k8s.meta import Model, Object

GROUP = "autoscaling.x-k8s.io"
CLASS_NAME = f"{GROUP}/provisioning-class-name"  # an annotation of the pods that consume one

# The limits of its CRD.
MOST_POD_SETS = 32
MOST_PARAMETERS = 100
LONGEST_PARAMETER = 255


class PodTemplate(Object):
    API_VERSION = "v1"
    KIND = "PodTemplate"
    PLURAL = "podtemplates"


class TemplateReference(Model):
    name: str = ""


class PodSet(Model):
    pod_template_ref: TemplateReference
    count: int


class ProvisioningRequestSpec(Model):
    provisioning_class_name: str = ""
    pod_sets: tuple[PodSet, ...] = ()
    parameters: dict[str, str] = field(default_factory=dict)


class ProvisioningRequestStatus(Model):
    conditions: tuple[Condition, ...] = ()
    provisioning_class_details: dict[str, str] | None = None


class ProvisioningRequest(Object):
    API_VERSION = f"{GROUP}/v1"
    KIND = "ProvisioningRequest"
    PLURAL = "provisioningrequests"

    spec: ProvisioningRequestSpec = field(default_factory=ProvisioningRequestSpec)
    status: ProvisioningRequestStatus = field(default_factory=ProvisioningRequestStatus)
