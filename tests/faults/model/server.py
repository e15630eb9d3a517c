"""The store, behind the API server's paths."""

import asyncio
import bisect
import re
from collections import defaultdict
from functools import cache

import msgspec

from muster.api.autoscalers.provisioning_request import ProvisioningRequest
from muster.api.k8s.devices import DEVICE_KINDS
from muster.integrations.registry import DEFINED_KINDS
from tests.faults.model.store import Refusal
from tests.support import claims, kuberay
from tests.support.kubectl import KINDS, dig

_PATH = re.compile(
    r"/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+)(?=/))?(?:/([^/]+))?(?:/([^/]+))?(?:/(.+))?"
)
_BY_RESOURCE = {(each.api_version, each.plural): kind for kind, (each, _) in KINDS.items()}
_SERVED = sorted({f"{k.group()}/{version}" for k in DEFINED_KINDS for version in k.VERSIONS})


@cache
def route(path):
    """The kind, the namespace and name, and the subresource."""
    core, group, namespace, plural, name, part = _PATH.fullmatch(path).groups("")
    return _BY_RESOURCE.get((core or group, plural)), (namespace, name), part


class Server:
    def __init__(self, store):
        self.store = store
        self._events = defaultdict(list)  # by kind: the version, the object, and the watch's line
        self._news = defaultdict(asyncio.Event)
        store.listeners.append(self._note)

    def answer(self, request):
        """The status and the body."""
        try:
            return 200, msgspec.json.encode(self._serve(request))
        except Refusal as error:
            return error.code, failure(error.code, str(error), error.name)

    async def news(self, kind, version):
        """Wait until there is an event after this version."""
        while not self._events[kind] or self._events[kind][-1][0] <= version:
            await self._news[kind].wait()

    def events(self, kind, version, query):
        """Those after a version, as lines, and the version that they lead to."""
        events = self._events[kind]
        first = bisect.bisect(events, version, key=lambda event: event[0])
        lines = (line for _, stored, line in events[first:] if _is_selected(stored, query))
        return b"".join(lines), events[-1][0]

    def _note(self, kind, stored, event):
        line = msgspec.json.encode({"type": event, "object": stored}) + b"\n"
        self._events[kind].append((self.store.version, stored, line))
        if kind in self._news:
            self._news.pop(kind).set()

    def _discovery(self, path):
        """Of the kinds that are under others' CRDs."""
        theirs = {kuberay.API: "RayCluster"}
        if self.store.all("ProvisioningRequestConfig"):
            theirs[ProvisioningRequest.API_VERSION] = ProvisioningRequest.KIND
        if kind := theirs.get(path.removeprefix("/apis/")):
            return {
                "resources": [{"name": KINDS[kind][0].plural, "kind": kind, "namespaced": True}]
            }
        if path == f"/apis/{claims.VERSION}":
            served = ({"name": kind.PLURAL, "kind": kind.KIND} for kind in DEVICE_KINDS)
            return {"resources": [k | {"namespaced": "Claim" in k["kind"]} for k in served]}
        devices = [claims.VERSION] if self.store.all("DeviceClass") else []
        versions = [{"groupVersion": each} for each in (*_SERVED, *theirs, *devices)]
        return {"groups": [{"versions": versions}]} if path == "/apis" else None

    def _serve(self, request):
        if discovered := self._discovery(request.path):
            return discovered
        store, (kind, key, part) = self.store, route(request.path)
        body = msgspec.json.decode(request.body or b"{}")
        if kind is None:
            raise Refusal(404, "the server could not find the requested resource")
        if "dryRun" in request.query:
            return store.get(kind, key) if key[1] else store.dry_run(kind, key[0], body)
        match request.method, request.content_type:
            case "GET", _:
                return store.get(kind, key) if key[1] else self._list(kind, key[0], request.query)
            case "POST", _:
                return store.create(kind, key[0], body)
            case "PUT", _:
                return store.update(kind, key, body, part)
            case "PATCH", "application/merge-patch+json":
                return store.patch(kind, key, body, part)
            case "PATCH", "application/apply-patch+yaml":
                status = store.get(kind, key).get("status", {}) | body["status"]
                return store.update(kind, key, body | {"status": status}, part)
            case "DELETE", _:
                options = body.get("gracePeriodSeconds"), body["propagationPolicy"]
                left = store.delete(kind, key, dig(body, "preconditions.uid"), *options)
                return left if kind == "Pod" or key in store.objects[kind] else {"kind": "Status"}
        raise NotImplementedError(request)

    def _list(self, kind, namespace, query):
        ours = (each for key, each in self.store.objects[kind].items() if namespace in ("", key[0]))
        items = [each for each in ours if _is_selected(each, query)]
        return {"metadata": {"resourceVersion": str(self.store.version)}, "items": items}


def failure(code, message, name=""):
    status = {"kind": "Status", "code": code, "message": message, "details": {"name": name}}
    return msgspec.json.encode(status)


def _is_selected(stored, query):
    label, _, value = query.get("labelSelector", "").partition("=")
    if label and stored["metadata"].get("labels", {}).get(label) != value:
        return False
    field, _, value = query.get("fieldSelector", "").partition("=")
    return not field or dig(stored, field) == value
