"""Manifests of Dynamic Resource Allocation."""

import re

from tests.support.manifests import manifest

VERSION = "resource.k8s.io/v1"
GPUS = "gpu.example.com"  # a driver, and the class of all its devices


def device_class(name=GPUS, driver=GPUS, **spec):
    selectors = [{"cel": {"expression": f"device.driver == '{driver}'"}}]
    return manifest(VERSION, "DeviceClass", name, spec={"selectors": selectors, **spec})


def device(fields=None, **attributes):
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {k: v if isinstance(v, dict) else {kinds[type(v)]: v} for k, v in attributes.items()}
    return {"attributes": typed, **(fields or {})}


def resource_slice(pool, devices, driver=GPUS, **spec):
    """`devices` may be a number. Unless `spec` says where they are, the pool is a node's."""
    devices = [{}] * devices if isinstance(devices, int) else devices
    is_placed = spec.keys() & {"allNodes", "nodeSelector", "perDeviceNodeSelection"}
    spec = {
        "driver": driver,
        **({} if is_placed else {"nodeName": pool}),
        "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"device-{n}"} | each for n, each in enumerate(devices)],
        **spec,
    }
    return manifest(VERSION, "ResourceSlice", f"{pool}-{driver}", spec=spec)


def partitioned(whole, *sizes):
    """The `devices` and `spec` of a slice whose devices draw on one counter."""

    def memory(amount):
        return {"counters": {"memory": {"value": str(amount)}}}

    parts = [
        device({"consumesCounters": [{"counterSet": "card"} | memory(n)]}, size=n) for n in sizes
    ]
    return {"devices": parts, "sharedCounters": [{"name": "card"} | memory(whole)]}


def selecting(condition, driver=GPUS):
    """The fields of a request. In the condition, `it` stands for the driver's attributes."""
    expression = re.sub(r"\bit\b", f"device.attributes['{driver}']", condition)
    return {"selectors": [{"cel": {"expression": expression}}]}


def exactly(count=1, of=GPUS, **fields):
    """A `count` of None asks for all of them."""
    size = {"allocationMode": "All"} if count is None else {"count": count}
    return {"exactly": {"deviceClassName": of, **size, **fields}}


def first_available(*choices):
    named = [{"name": f"choice-{n}"} | each["exactly"] for n, each in enumerate(choices)]
    return {"firstAvailable": named}


def _claim_spec(requests, same):
    named = [{"name": f"request-{n}"} | each for n, each in enumerate(requests or [exactly()])]
    constraints = [{"matchAttribute": same}] if same else []
    return {"devices": {"requests": named, "constraints": constraints}}


def resource_claim(name, *requests, same=""):
    return manifest(VERSION, "ResourceClaim", name, spec=_claim_spec(requests, same))


def claim_template(name, *requests, same=""):
    return manifest(
        VERSION, "ResourceClaimTemplate", name, spec={"spec": _claim_spec(requests, same)}
    )


def claiming(*templates, shared=()):
    """The part of a pod's spec that claims these."""
    own = [{"name": name, "resourceClaimTemplateName": name} for name in templates]
    return {"resourceClaims": own + [{"name": name, "resourceClaimName": name} for name in shared]}
