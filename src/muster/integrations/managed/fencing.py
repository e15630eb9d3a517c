"""Fencing: keeping a process that still runs on a lost node away from the job's new pods.

Such a process can still resolve its peers' names, and those cannot change, because programs
hard-code them. So a gang that restarts meets on another port and gets a new SSH key, neither of
which the process can learn. Where that is not possible, a NetworkPolicy lets in only the job's
pods, and the lost process's pod is deleted.
"""

import itertools
import re
from collections.abc import Collection, Mapping

import msgspec

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Template

SPARE_PORTS = 1000
_PORTS = 2**16


def stated_port(annotations: Mapping[str, str]) -> int | None:
    """The port that a job asks for, which must leave room to move. Raises `BadField`."""
    if (text := annotations.get(keys.PORT)) is None:
        return None
    highest = _PORTS - SPARE_PORTS
    if not (re.fullmatch("[1-9][0-9]{0,4}", text) and int(text) <= highest):
        raise BadField(f"the annotation {keys.PORT} is {text[:20]!r}; write a port up to {highest}")
    return int(text)


def moved_port(port: int, fenced_in: int, templates: Collection[Template]) -> int:
    """The port to use in place of `port`, after fencing in attempt `fenced_in`.

    It skips the ports that the templates declare, and does not move if they rely on `port`.
    """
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
    """A policy that lets in only these pods.

    NetworkPolicies add up, so one that let in others would open what an admin has closed.
    """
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
