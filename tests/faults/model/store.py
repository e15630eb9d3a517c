"""Objects with versions, finalizers and graceful deletion. None is changed in place."""

import itertools
import time
from collections import defaultdict

from muster.api.k8s.meta import moment
from tests.support.kubectl import KINDS, dig

_CASCADES = {"Foreground": "foregroundDeletion", "Orphan": "orphan"}


class Refusal(Exception):
    def __init__(self, code, message, name=""):
        super().__init__(message)
        self.code, self.name = code, name


def stamp(later=0):
    return moment(time.time() + later).strftime("%Y-%m-%dT%H:%M:%SZ")


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    new = dict(old) if isinstance(old, dict) else {}
    for name, value in patch.items():
        if value is None:
            new.pop(name, None)
        else:
            new[name] = merged(new.get(name), value)
    return new


def key_of(stored):
    return stored["metadata"].get("namespace", ""), stored["metadata"]["name"]


class Store:
    def __init__(self):
        self.version = 1
        self.objects = defaultdict(dict)  # by kind, then by namespace and name
        self.listeners = []  # called with the kind, the object, and ADDED, MODIFIED or DELETED
        self.gates = []  # called with the kind, and the object before and after; they may refuse
        self.mutators = []  # called with the kind and a new object, which they return changed
        self.dry_run_checks = []  # called with the kind and the object; they may refuse
        self._uids = itertools.count(1)

    def all(self, kind):
        return list(self.objects[kind].values())

    def get(self, kind, key):
        if key not in self.objects[kind]:
            raise Refusal(404, f'{kind} "{key[1]}" not found', key[1])
        return self.objects[kind][key]

    def create(self, kind, namespace, body):
        meta = {
            **{name: value for name, value in body["metadata"].items() if value},
            **({"namespace": namespace} if namespace else {}),
            "uid": f"00000000-0000-0000-0000-{next(self._uids):012}",
            "creationTimestamp": stamp(),
            "generation": 1,
        }
        new = {"apiVersion": KINDS[kind][0].api_version, "kind": kind, **body, "metadata": meta}
        if key_of(new) in self.objects[kind]:
            raise Refusal(409, f'{kind} "{meta["name"]}" already exists')
        if kind == "Pod":
            new["status"] = {"phase": "Pending"}
        for mutate in self.mutators:
            new = mutate(kind, new, dry_run=False)
        for gate in self.gates:
            gate(kind, None, new)
        return self._commit(kind, new, "ADDED")

    def dry_run(self, kind, namespace, body):
        new = body | {"metadata": body["metadata"] | {"namespace": namespace, "name": "dry-run"}}
        for mutate in self.mutators:
            new = mutate(kind, new, dry_run=True)
        for check in self.dry_run_checks:
            check(kind, new)
        return new

    def update(self, kind, key, new, part=""):
        old = self.get(kind, key)
        for field in ("resourceVersion", "uid"):
            if new["metadata"].get(field, old["metadata"][field]) != old["metadata"][field]:
                raise Refusal(409, f'{kind} "{key[1]}" has been modified')
        if part == "status":
            new = old | {"status": new.get("status", {})}
        elif "status" in old and kind != "PodGroup":  # which has no subresource
            new = new | {"status": old["status"]}
        if new == old:
            return old
        for gate in self.gates:
            gate(kind, old, new)
        generation = old["metadata"]["generation"] + (new.get("spec") != old.get("spec"))
        kept = {name: old["metadata"][name] for name in ("uid", "creationTimestamp")}
        return self._settle(kind, {"kind": old["kind"]} | new, kept | {"generation": generation})

    def patch(self, kind, key, body, part=""):
        return self.update(kind, key, merged(self.get(kind, key), body), part)

    def delete(self, kind, key, uid=None, grace=None, cascade="Background"):
        old = self.get(kind, key)
        meta = old["metadata"]
        if uid not in (None, meta["uid"]):
            raise Refusal(409, f'{kind} "{key[1]}" has another UID')
        running = dig(old, "spec.nodeName") and dig(old, "status.phase") in ("Pending", "Running")
        grace = 0 if not running else 30 if grace is None else grace
        if "deletionTimestamp" in meta and grace >= meta["deletionGracePeriodSeconds"]:
            return old
        added = [_CASCADES[cascade]] if cascade in _CASCADES else []
        finalizers = [*meta.get("finalizers", ()), *added]
        marks = {
            "deletionTimestamp": stamp(grace),
            "deletionGracePeriodSeconds": grace,
            "generation": meta["generation"] + ("deletionTimestamp" not in meta),
        }
        return self._settle(kind, old, marks | ({"finalizers": finalizers} if finalizers else {}))

    def _settle(self, kind, stored, marks):
        meta = stored["metadata"] | marks
        gone = meta.get("deletionGracePeriodSeconds") == 0 and not meta.get("finalizers")
        return self._commit(kind, stored | {"metadata": meta}, "DELETED" if gone else "MODIFIED")

    def _commit(self, kind, stored, event):
        self.version += 1
        stored = stored | {"metadata": stored["metadata"] | {"resourceVersion": str(self.version)}}
        self.objects[kind][key_of(stored)] = stored
        if event == "DELETED":
            del self.objects[kind][key_of(stored)]
        for listener in self.listeners:
            listener(kind, stored, event)
        return stored
