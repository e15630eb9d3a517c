"""A run's history as text: a line for each write, with only what it changed."""

import json

from muster.api.k8s.patch import difference

_NOISE = ("resourceVersion", "lastTransitionTime", "observedGeneration", "managedFields")
WIDTH = 400


class Trace:
    def __init__(self):
        self._before = {}

    def __call__(self, time, kind, stored, event):
        meta, now = stored["metadata"], _plain(stored)
        change = difference(self._before.get(meta["uid"], {}), now)
        self._before[meta["uid"]] = now
        if event == "ADDED":
            change = {
                k: v for k, v in change.items() if k not in ("metadata", "apiVersion", "kind")
            }
        text = json.dumps(change, separators=(",", ":")).replace('"', "")[:WIDTH]
        print(f"{time:7.2f} {meta['resourceVersion']} {event[:3]} {kind} {meta['name']} {text}")


def _plain(value):
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items() if name not in _NOISE}
    if isinstance(value, list) and value and all(map(_is_condition, value)):
        return {
            each.get("type", "last"): f"{each['status']} {each.get('reason', '')}" for each in value
        }
    return [*map(_plain, value)] if isinstance(value, list) else value


def _is_condition(value):
    return isinstance(value, dict) and "status" in value
