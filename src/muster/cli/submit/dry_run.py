"""`--dry-run`: the objects that would be created, in a form that kubectl can apply."""

import json
from collections.abc import Iterator, Sequence

import yaml

from muster import keys
from muster.api.k8s.meta import Json
from muster.cli.options import ManifestFormat
from muster.cli.submit.manifest import Resolved
from muster.cli.submit.payload import holds
from muster.cli.submit.report import Report


def objects_of(resolved: Sequence[Resolved], report: Report) -> Iterator[Json]:
    """No Upload is among them, since an owner cannot be named before it exists."""
    for item, _, namespace, _ in resolved:
        placed = {"namespace": namespace} if namespace else {}
        for payload in (each for each in item.payloads if not each.is_stored):
            if holds(payload.name) == "secrets":
                (name,), (values,) = payload.secret_names(), payload.parts
                literals = " ".join(f'--from-literal={key}="${key}"' for key in values)
                report.say(
                    "secret values are not shown; before applying this, run\n"
                    f"  kubectl -n {namespace} create secret generic {name} {literals}"
                )
            else:
                yield from (s | {"metadata": s["metadata"] | placed} for s in payload.secrets())
        metadata = item.body["metadata"] | placed
        for field, key in (("annotations", keys.UPLOADS), ("labels", keys.WORKDIR)):
            entries = {k: v for k, v in (metadata.pop(field, None) or {}).items() if k != key}
            metadata |= {field: entries} if entries else {}
        yield item.body | {"metadata": metadata}


def formatted(objects: Sequence[Json], output: ManifestFormat) -> str:
    if output is ManifestFormat.YAML:
        return yaml.dump_all(json.loads(json.dumps(objects)), Dumper=_Dumper, sort_keys=False)
    whole = {"apiVersion": "v1", "kind": "List", "items": objects}
    return json.dumps(objects[0] if len(objects) == 1 else whole, indent=2) + "\n"


class _Dumper(yaml.SafeDumper):
    """Kubernetes takes `1e-3` for a number and `y` for true, and PyYAML would not quote them."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_doubtful = data.lower() in ("y", "n") or data.startswith(tuple("+-.0123456789"))
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if is_doubtful else None)


_Dumper.add_representer(str, _Dumper.represent_str)
