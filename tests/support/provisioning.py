"""A stand-in for the cluster autoscaler's handling of ProvisioningRequests, with one pool.

It mirrors kubernetes/autoscaler as of August 2026, in `cluster-autoscaler/`:

- `apis/provisioningrequest`: the CRD's limits, and that a spec cannot change.
- `provisioningrequest/supported_classes.go`: any other class, and a capacity check that names a
  `processorInstance`, is never answered.
- `processors/provreq/injector.go`: a request is `Accepted`, or `Failed` if it lacks a PodTemplate.
  One that found no room is tried again after a pause that doubles from one minute to ten.
- `provisioningrequest/checkcapacity`: it adds no node, and with `noRetry` a lack of room fails.
- `provisioningrequest/besteffortatomic`: it adds all the nodes or none, and says `Provisioned` as
  soon as it has asked for them, before any exists.
- `processors/provreq/processor.go`: provisioned room is booked until its pods are bound, or for ten
  minutes, and then `BookingExpired`. A request that is not provisioned in seven days has `Failed`.

Its pods fit by requests and node selector alone. `CapacityRevoked` and the class details come only
from cloud providers' classes, so a test sets those itself.
"""

import asyncio
import contextlib
import time
from datetime import datetime

from muster.api.k8s.meta import moment
from muster.api.k8s.quantity import parse_valid
from muster.core.model.resources import total
from muster.kube.errors import Conflict, NotFound
from muster.kube.resource import CRDS, Key
from tests.support.kubectl import condition, dig
from tests.support.kubelets import is_live
from tests.support.kuberay import definition
from tests.support.manifests import KUEUE, kueue, node
from tests.support.waiting import until

GROUP = "autoscaling.x-k8s.io"
CHECK_CAPACITY, ATOMIC = f"check-capacity.{GROUP}", f"best-effort-atomic-scale-up.{GROUP}"
CONSUMES = f"{GROUP}/consume-provisioning-request"
MINUTE = 60
FIRST_PAUSE, LONGEST_PAUSE, BOOKED_FOR = MINUTE, 10 * MINUTE, 10 * MINUTE
EXPIRES_AFTER = 7 * 24 * 60 * MINUTE
NOT_FOUND = "Capacity is not found, CA will try to find it later."


def provisioning_check(name="nodes", class_name=ATOMIC, **spec):
    """A ProvisioningRequestConfig and its AdmissionCheck."""
    config = kueue("ProvisioningRequestConfig", name, provisioningClassName=class_name, **spec)
    named = {"apiGroup": KUEUE, "kind": config["kind"], "name": name}
    controller = f"{KUEUE}/provisioning-request"
    return config, kueue("AdmissionCheck", name, controllerName=controller, parameters=named)


def crd():
    def fields(*required, **properties):
        return {"type": "object", "properties": properties, "required": list(required)}

    name = {"type": "string", "maxLength": 253, "pattern": r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"}
    count, text = {"type": "integer", "minimum": 1}, {"type": "string", "maxLength": 255}
    pod_set = fields(
        "podTemplateRef", "count", podTemplateRef=fields("name", name=name), count=count
    )
    spec = fields(
        "podSets",
        "provisioningClassName",
        podSets={"type": "array", "minItems": 1, "maxItems": 32, "items": pod_set},
        provisioningClassName=name,
        parameters={"type": "object", "maxProperties": 100, "additionalProperties": text},
    )
    body = definition(GROUP, "ProvisioningRequest")
    schema = body["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"] = {
        "spec": spec | {"x-kubernetes-validations": [{"rule": "self == oldSelf"}]}
    }
    return body


def holds(request, kind):
    return (condition(request, kind) or ("",))[0] == "True"


def _since(request, kind):
    (found,) = (each for each in request["status"]["conditions"] if each["type"] == kind)
    return datetime.fromisoformat(found["lastTransitionTime"]).timestamp()


def _requests_of(spec):
    return total(parse_valid(dig(each, "resources.requests")) for each in spec["containers"])


def _place(spec, rooms):
    """Take one pod's room from the first of these [labels, free] that has it."""
    wanted, selector = _requests_of(spec), spec.get("nodeSelector", {}).items()
    for room in rooms:
        if selector <= room[0].items() and all(room[1][name] >= n for name, n in wanted.items()):
            room[1] += wanted * -1
            return True
    return False


def _room_of(each):
    return [each["metadata"]["labels"], parse_valid(each["status"]["allocatable"])]


class Provisioner:
    """It serves one namespace. `boot` makes the nodes that it has asked for appear."""

    def __init__(self, kubectl, capacity, labels, most):
        self.most = most
        self.booting = []
        self.seen = {}  # when it first saw each request, by UID
        self.now = int(time.time())  # only a test moves it, so no booking expires in a slow one
        self._kubectl, self._capacity, self._labels = kubectl, capacity, labels
        self._size, self._pauses = 0, {}

    async def __aenter__(self):
        await self._kubectl.client.create(CRDS, "", crd())
        await until(self._is_served)
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_):
        self._task.cancel()
        await self._kubectl.client.delete(CRDS, Key("", crd()["metadata"]["name"]))
        with contextlib.suppress(asyncio.CancelledError):
            await self._task
        await self._kubectl.until_gone("CustomResourceDefinition", crd()["metadata"]["name"])

    async def boot(self, count=None):
        for each in self.booting[:count]:
            await self._kubectl.create(each)
            self.booting.remove(each)

    async def say(self, request, kind, reason, message, status=True, **more):
        new = {"type": kind, "status": str(status), "reason": reason, "message": message}
        new["lastTransitionTime"] = moment(self.now).isoformat()
        others = [each for each in dig(request, "status.conditions") or () if each["type"] != kind]
        meta = request["metadata"]
        return await self._kubectl.patch(
            "ProvisioningRequest",
            meta["name"],
            "status",
            metadata={"resourceVersion": meta["resourceVersion"]},
            status={"conditions": [*others, new], **more},
        )

    async def _is_served(self):
        with contextlib.suppress(NotFound):
            return await self._kubectl.list("ProvisioningRequest") is not None

    async def _run(self):
        while True:
            requests = await self._kubectl.list("ProvisioningRequest")
            for each in requests:
                self.seen.setdefault(each["metadata"]["uid"], self.now)
                with contextlib.suppress(NotFound, Conflict):
                    await self._process(each, requests)
            await asyncio.sleep(0.1)

    async def _process(self, request, everyone):
        spec, uid = request["spec"], request["metadata"]["uid"]
        is_ours = spec["provisioningClassName"] == ATOMIC or (
            spec["provisioningClassName"] == CHECK_CAPACITY
            and not dig(spec, "parameters.processorInstance")
        )
        if not is_ours or holds(request, "Failed") or holds(request, "BookingExpired"):
            return
        if holds(request, "Provisioned"):
            await self._end_booking(request)
        elif self.now > self.seen[uid] + EXPIRES_AFTER:
            await self.say(request, "Failed", "Expired", "ProvisioningRequest is expired")
        elif not condition(request, "Provisioned"):
            await self._provision(request, everyone)
        elif self.now > _since(request, "Provisioned") + self._pauses.get(uid, FIRST_PAUSE):
            await self._provision(request, everyone)
            self._pauses[uid] = min(2 * self._pauses.get(uid, FIRST_PAUSE), LONGEST_PAUSE)

    async def _end_booking(self, request):
        name, pods = request["metadata"]["name"], await self._bound_pods()
        consumers = [p for p in pods if p["metadata"].get("annotations", {}).get(CONSUMES) == name]
        if len(consumers) >= sum(each["count"] for each in request["spec"]["podSets"]):
            await self.say(request, "BookingExpired", "CapacityBookingConsumed", "all are bound")
        elif self.now > _since(request, "Provisioned") + BOOKED_FOR:
            await self.say(request, "BookingExpired", "CapacityReservationTimeExpired", "too late")

    async def _provision(self, request, everyone):
        if (pods := await self._pods_of(request)) is None:
            await self.say(request, "Failed", "FailedToCreatePods", "a PodTemplate is missing")
            return
        request = await self.say(request, "Accepted", "Accepted", "it is accepted")
        rooms = await self._rooms(everyone)
        left = [pod for pod in pods if not _place(pod, rooms)]
        is_atomic = request["spec"]["provisioningClassName"] == ATOMIC
        if not left:
            await self.say(request, "Provisioned", "CapacityIsFound", "there is room")
        elif is_atomic and (new := self._nodes_for(left)):
            self.booting += new
            self._size += len(new)
            await self.say(request, "Provisioned", "CapacityIsProvisioned", "there is room")
        elif not is_atomic and dig(request, "spec.parameters.noRetry") == "true":
            await self.say(request, "Failed", "CapacityIsNotFound", "there is no room")
        else:
            await self.say(request, "Provisioned", "CapacityIsNotFound", NOT_FOUND, status=False)

    def _nodes_for(self, pods):
        new, rooms = [], []
        for pod in pods:
            if not _place(pod, rooms):
                number = self._size + len(new) + 1
                new.append(node(f"new-{number}", self._capacity, self._labels(number)))
                rooms.append(_room_of(new[-1]))
                if number > self.most or not _place(pod, rooms):
                    return None
        return new

    async def _rooms(self, everyone):
        """What is free on the nodes that exist or are coming, beside all bookings."""
        nodes = [*self.booting, *await self._kubectl.list("Node")]
        rooms = {each["metadata"]["name"]: _room_of(each) for each in nodes}
        for pod in await self._bound_pods():
            if room := rooms.get(pod["spec"]["nodeName"]):
                room[1] += _requests_of(pod["spec"]) * -1
        for each in everyone:
            if holds(each, "Provisioned") and not holds(each, "BookingExpired"):
                for pod in await self._pods_of(each) or ():
                    _place(pod, rooms.values())
        return list(rooms.values())

    async def _bound_pods(self):
        return [
            p for p in await self._kubectl.list("Pod") if dig(p, "spec.nodeName") and is_live(p)
        ]

    async def _pods_of(self, request):
        pods = []
        for each in request["spec"]["podSets"]:
            if not (
                found := await self._kubectl.get("PodTemplate", each["podTemplateRef"]["name"])
            ):
                return None
            pods += [found["template"]["spec"]] * each["count"]
        return pods
