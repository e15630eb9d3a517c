"""The pods of a role that requires a rack share one."""

import itertools
from collections import defaultdict

from tests.faults.invariants.snapshot import Invariant, Violation, is_deleting, job_uid
from tests.support.kubectl import dig

RACK, RACKS = "rack", ("left", "right")
REQUIRED = "kueue.x-k8s.io/podset-required-topology"


class RackChecker:
    """Muster may not have seen a node's latest label, so every rack that it was ever in counts."""

    def __init__(self, snapshot):
        self._snapshot = snapshot
        self._racks = defaultdict(set)  # by node
        self._on = defaultdict(set)  # by node: the pods that were bound there since it was created

    def see(self, kind, old, new):
        if kind == "Node" and new:
            self._racks[new["metadata"]["name"]].add(_rack_of(new))
        elif kind == "Node" and old:
            self._on.pop(old["metadata"]["name"], None)
        elif kind == "Pod" and _node(new) and not _node(old) and _requires_a_rack(new):
            peers = [
                self._racks[_node(peer)]
                for peer in _peers(self._snapshot, new)
                if peer["metadata"]["uid"] in self._on[_node(peer)]
            ]
            if peers and all(map(self._racks[_node(new)].isdisjoint, peers)):
                text = f"is bound to {_node(new)}, outside the rack of its role's other pods"
                raise Violation(Invariant.ONE_DOMAIN, new, text)
            self._on[_node(new)].add(new["metadata"]["uid"])


def choices(snapshot, pods):
    """Each way to give racks to these pods or templates: a list, with None where any will do."""
    roles = {id(pod): pod for pod in pods if _requires_a_rack(pod)}
    for racks in itertools.product(*(_open_to(snapshot, pod) for pod in roles.values())):
        yield [dict(zip(roles, racks, strict=True)).get(id(pod)) for pod in pods]


def is_in(node, rack):
    return rack in (None, _rack_of(node))


def _open_to(snapshot, pod):
    """If a relabelled node has spread its role over racks, the pod is sure of none."""
    peers = _peers(snapshot, pod) if "uid" in pod["metadata"] else []
    taken = {_rack_of(snapshot.get("Node", _node(peer))) for peer in peers}
    return [rack for rack in RACKS if taken <= {rack}]


def _peers(snapshot, pod):
    def role(each):
        return each["metadata"]["labels"].get("kueue.x-k8s.io/podset")

    pods = snapshot.live_pods(job_uid(pod))
    return [
        each for each in pods if role(each) == role(pod) and _node(each) and not is_deleting(each)
    ]


def _requires_a_rack(pod):
    return REQUIRED in (dig(pod, "metadata.annotations") or ())


def _rack_of(node):
    return dig(node, f"metadata.labels.{RACK}")


def _node(pod):
    return dig(pod, "spec.nodeName")
