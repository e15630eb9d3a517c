"""A template with each environment variable once, as Kueue's schema of the Workload requires."""

import msgspec

from muster.api.k8s.memo import per_text
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Template


def with_distinct_variables(template: Template) -> Template:
    """Of several variables of one name the last stays, as it is the one that a container gets."""
    spec = _distinct(bytes(template.spec))
    return template if spec is None else template.with_spec(spec)


@per_text
def _distinct(written: bytes) -> Json | None:
    """None if no name is repeated. Also if it is malformed, which others report."""
    spec, changed = msgspec.json.decode(written), False
    try:
        for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
            by_name = {each["name"]: each for each in container.get("env", ())}
            if len(by_name) < len(container.get("env", ())):
                container["env"], changed = list(by_name.values()), True
    except (AttributeError, KeyError, TypeError):
        return None
    return dict(spec) if changed else None
