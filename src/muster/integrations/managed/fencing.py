"""Keeping a process that has outlived its kubelet away from the pods that carry on its job.

It can still resolve its peers' names, and those must stay, since programs spell them out. So a gang
that starts afresh meets on another port and has another ssh key, which the process cannot learn.
Where that is not possible, a NetworkPolicy admits only the job's pods, and its own is deleted.
"""

import itertools
import re
from collections.abc import Collection

import msgspec

from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Template

SPARE_PORTS = 1000
_PORTS = 2**16


def moved_port(port: int, fenced_in: int, templates: Collection[Template]) -> int:
    """It passes over the ports that are declared, and stays if the templates rely on it."""
    if not (steps := fenced_in % SPARE_PORTS) or relies_on_port(port, templates):
        return port
    taken = {
        each.get("containerPort") for template in templates for each in _declarations(template)
    }
    onward = itertools.chain(range(port + 1, _PORTS), range(port - 1, 0, -1))
    free = (each for each in onward if each not in taken)
    return next(itertools.islice(free, steps - 1, None), port)


def relies_on_port(port: int, templates: Collection[Template]) -> bool:
    """Whether a probe, an argument or a variable has its number, or a probe has its name."""
    for template in templates:
        spec = template.whole_spec()
        for kind in ("containers", "initContainers"):
            spec[kind] = [each | {"ports": None} for each in spec.get(kind) or ()]
        text = msgspec.json.encode(spec).decode()
        names = (p.get("name") for p in _declarations(template) if p.get("containerPort") == port)
        if re.search(rf"(?<!\d){port}(?!\d)", text) or any(f'"port":"{n}"' in text for n in names):
            return True
    return False


def network_policy(name: str, selector: dict[str, str]) -> Json:
    """Policies only ever allow, so one that let in others would open what an admin has closed."""
    ours = {"podSelector": {"matchLabels": selector}}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": name},
        "spec": {**ours, "ingress": [{"from": [ours]}], "policyTypes": ["Ingress"]},
    }


def _declarations(template: Template) -> list[Json]:
    spec = template.whole_spec()
    containers = (*spec.get("containers", ()), *spec.get("initContainers", ()))
    return [port for container in containers for port in container.get("ports", ())]
