"""`python charts/generate.py` writes the Helm chart, from what `muster install` applies."""

import json
import re
import shutil
import textwrap
from pathlib import Path
from typing import Any

import msgspec

from muster import __version__
from muster.api.installation import names as installation
from muster.api.k8s.crd import MANAGED_BY
from muster.api.kueue.workload import Workload
from muster.api.schema import crd
from muster.controller.config import LeaderElection
from muster.install.manifests import deployment, installed_values, release
from muster.install.manifests.values import CONFIG_FILE, Values, as_json
from muster.integrations.registry import DEFINED_KINDS, INCUMBENTS, SHARED_KINDS
from muster.kube.resource import resource_of
from muster.migration.plan.incumbents import image_pattern

CHART = Path(__file__).with_name("muster")
HEADER = "# Written by charts/generate.py. Edit the Python source instead.\n"
NOTES = {
    "image": "Required: an image that you built from muster's Dockerfile.",
    "imagePullSecrets": "Such as [{name: my-registry}].",
    "replicas": "One leads, and all serve the webhook.",
    "config": "The controller's configuration file, ClearML's queues included: docs/controller.md.",
    "files": "Files to put beside it, by name, such as a pod template for ClearML.",
    "clearmlSecret": "A Secret in muster's namespace with the CLEARML_* variables, if any.",
    "historySecret": "A Secret in muster's namespace whose `url` names PostgreSQL, if any.",
    "resetValues": "If true, an upgrade keeps no value that it is not given, as GitOps needs.",
}
# Helm cannot tell a default in values.yaml from a value that was given, so those are comments.
ABOUT_VALUES = """\
# These are the defaults. An upgrade keeps each value that it is not given; null resets one.

## For `helm template`, if `muster install --crds-only` looks after the CRDs.
# skipCrds: false
"""
PROLOGUE = """\
{{ include "muster.refuseOthers" . -}}
{{ $values := include "muster.values" . | fromJson -}}
"""
COMPUTED = {
    "image": 'required "set `image` to one built from the Dockerfile" $values.image',
    "configText": "toJson $values.config",
    "digest": "list $values.config $values.files | toJson | sha256sum",
}


def files() -> dict[str, str]:
    expressions = {name: f"$values.{name}" for name in as_json(Values())} | COMPUTED
    inputs = {name: f"{{{{ {text} | toJson }}}}" for name, text in expressions.items()}
    templates = {
        f"templates/{name}.yaml": re.sub(
            r"'(\{\{ .* \| toJson \}\})'", r"\1", release.as_yaml(part)
        )
        for name, part in release.parts("{{ .Release.Namespace }}", inputs).items()
    }
    templates["templates/controller.yaml"] = PROLOGUE + templates["templates/controller.yaml"]
    templates["templates/crds.yaml"] = '{{ include "muster.crds" . }}\n'
    crds = {
        f"definitions/{each['metadata']['name']}.yaml": release.as_yaml([each])
        for each in map(crd.definition, DEFINED_KINDS)
    }
    whole = {"Chart.yaml": _chart(), "values.yaml": _values(), **templates, **crds}
    headless = {"values.schema.json": _schema(), "templates/_helpers.tpl": _helpers()}
    return {path: HEADER + text for path, text in whole.items()} | headless


def _helpers() -> str:
    """`helpers.tpl` has the logic, and takes every name and pattern from these facts."""
    incumbents = [
        {
            "title": each.title,
            "crds": [str(resource_of(kind)) for kind in each.kinds],
            "images": f"^({image_pattern(each.images)})$",
            "webhooks": f"^({each.webhooks})$",
            "leases": f"^({each.leases})$",
        }
        for each in INCUMBENTS  # Kueue is first, and its CRDs tell about the others
    ]
    (managed_by,) = MANAGED_BY
    facts = {
        "defaults": as_json(Values()),
        "name": installation.NAME,
        "binding": installation.CONTROLLER,
        "files": deployment.FILES,
        "configFile": CONFIG_FILE,
        "container": installed_values.CONTAINER,
        "historyUrl": installation.HISTORY_URL,
        "ofPod": installed_values.OF_POD,
        "ofContainer": installed_values.OF_CONTAINER,
        "lease": installation.LEASE,
        "heartbeat": f"{installation.HEARTBEAT_NAMESPACE}/{installation.HEARTBEAT}",
        "leaseNamespace": LeaderElection().resource_namespace,
        "podIdentity": f"^({installation.POD_IDENTITY})$",
        "managedBy": managed_by,
        "workloads": str(resource_of(Workload)),
        "shared": [str(resource_of(kind)) for kind in SHARED_KINDS],
        "incumbents": incumbents,
    }
    return (
        "{{/* Written by charts/generate.py. Edit charts/helpers.tpl instead. */}}\n\n"
        f'{{{{- define "muster.facts" -}}}}\n{json.dumps(facts, indent=2)}\n{{{{- end -}}}}\n\n'
    ) + CHART.with_name("helpers.tpl").read_text()


def _schema() -> str:
    """So that Helm too refuses a misspelt value. `global` is what a parent chart passes on."""
    schema = msgspec.json.schema(Values)["$defs"]["Values"]
    for value in schema["properties"].values():
        _allow_null(value)
    schema["properties"] |= {"global": {"type": "object"}, "skipCrds": {"type": "boolean"}}
    return json.dumps(schema, indent=2) + "\n"


def _allow_null(schema: dict[str, Any]) -> None:
    if "enum" in schema:
        schema["enum"].append(None)
    else:
        schema["type"] = [schema["type"], "null"]
    if "additionalProperties" in schema:
        _allow_null(schema["additionalProperties"])


def _chart() -> str:
    about = {
        "apiVersion": "v2",
        "name": "muster",
        "description": "One controller that queues, places and runs ML batch jobs",
        "version": __version__,
        "appVersion": __version__,
        "kubeVersion": ">=1.30.0-0",
    }
    return release.as_yaml([about])


def _values() -> str:
    return ABOUT_VALUES + "".join(
        (f"\n## {NOTES[name]}\n" if name in NOTES else "\n")
        + textwrap.indent(release.as_yaml([{name: default}]), "# ")
        for name, default in as_json(Values()).items()
    )


if __name__ == "__main__":
    shutil.rmtree(CHART, ignore_errors=True)
    for name, text in files().items():
        (CHART / name).parent.mkdir(parents=True, exist_ok=True)
        (CHART / name).write_text(text)
