"""A container's environment variables."""

import os
import re
from collections.abc import Iterator, Mapping

from muster.kube.resource import Json
from muster.local.node import downward
from muster.local.node.pod import Container, Pod, PodRejected
from muster.local.node.sources import CONFIG_MAP, SECRET, Sources

INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ")
_WHOLE = {"configMapRef": CONFIG_MAP, "secretRef": SECRET}
_ENTRY = {"configMapKeyRef": CONFIG_MAP, "secretKeyRef": SECRET}


def defaults(ours: Mapping[str, str]) -> dict[str, str]:
    """The variables that stand in for those of an image."""
    inherited = {name: ours[name] for name in INHERITED if name in ours}
    # A log is a pipe, in which Python would hold back what a terminal shows at once.
    return {"PATH": os.defpath, "PYTHONUNBUFFERED": "1", **inherited}


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`$(NAME)` becomes its value if it has one, and `$$` becomes `$`."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[1] is None else variables.get(found[1], found[0]),
        text,
    )


def references(container: Container) -> Iterator[tuple[str, str]]:
    """The kind and name of each object that `declared` will need."""
    kinds = _WHOLE | _ENTRY
    for source in (*container.env_from, *(v.get("valueFrom", {}) for v in container.env)):
        yield from ((kinds[key], source[key].get("name", "")) for key in source if key in kinds)


def declared(
    pod: Pod, container: Container, sources: Sources, capacity: Mapping[str, str]
) -> dict[str, str]:
    """The variables that the pod sets, which alone can be expanded. Raises `Missing`."""
    variables: dict[str, str] = {}
    for source in container.env_from:
        for key in source.keys() & _WHOLE.keys():
            for name, data in sources.whole(_WHOLE[key], source[key]).items():
                variables[source.get("prefix", "") + name] = os.fsdecode(data)
    for variable in container.env:
        if source := variable.get("valueFrom", {}):
            value = _look_up(source, pod, container, sources, capacity)
        else:
            value = expand(variable.get("value", ""), variables)
        if value is not None:
            variables[variable["name"]] = value
    return variables


def _look_up(
    source: Json, pod: Pod, container: Container, sources: Sources, capacity: Mapping[str, str]
) -> str | None:
    [(kind, selector)] = source.items()
    if kind == "fieldRef":
        return downward.field(pod, selector["fieldPath"])
    if kind == "resourceFieldRef":
        return downward.resource(pod, selector, capacity, container.name)
    if kind not in _ENTRY:
        raise PodRejected(
            "UnsupportedEnv", f"the local cluster cannot set a variable from a {kind}"
        )
    data = sources.entry(_ENTRY[kind], selector, selector["key"])
    return None if data is None else os.fsdecode(data)
