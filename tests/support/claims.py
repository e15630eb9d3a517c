"""Manifests of Dynamic Resource Allocation."""

from tests.support.manifests import manifest

VERSION = "resource.k8s.io/v1"
GPUS = "gpu.example.com"  # a driver, and the class of all its devices


def device_class(name=GPUS, driver=GPUS, **spec):
    selectors = [{"cel": {"expression": f"device.driver == '{driver}'"}}]
    return manifest(VERSION, "DeviceClass", name, spec={"selectors": selectors, **spec})


def resource_slice(node, count, driver=GPUS):
    spec = {
        "driver": driver,
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"device-{n}"} for n in range(count)],
    }
    return manifest(VERSION, "ResourceSlice", f"{node}-{driver}", spec=spec)


def exactly(count=1, of=GPUS, **fields):
    """A `count` of None asks for all of them."""
    size = {"allocationMode": "All"} if count is None else {"count": count}
    return {"exactly": {"deviceClassName": of, **size, **fields}}


def first_available(*choices):
    named = [{"name": f"choice-{n}"} | each["exactly"] for n, each in enumerate(choices)]
    return {"firstAvailable": named}


def _claim_spec(requests):
    named = [{"name": f"request-{n}"} | each for n, each in enumerate(requests or [exactly()])]
    return {"devices": {"requests": named}}


def resource_claim(name, *requests):
    return manifest(VERSION, "ResourceClaim", name, spec=_claim_spec(requests))


def claim_template(name, *requests):
    return manifest(VERSION, "ResourceClaimTemplate", name, spec={"spec": _claim_spec(requests)})


def claiming(*templates, shared=()):
    """The part of a pod's spec that claims these."""
    own = [{"name": name, "resourceClaimTemplateName": name} for name in templates]
    return {"resourceClaims": own + [{"name": name, "resourceClaimName": name} for name in shared]}
