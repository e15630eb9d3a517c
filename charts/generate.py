"""`python charts/generate.py` writes the Helm chart, from what `muster install` applies."""

import json
import re
import shutil
from pathlib import Path

import msgspec

from muster import __version__
from muster.formats import crd
from muster.formats.deploy import release
from muster.formats.deploy.values import Values, spelled
from muster.formats.kinds import DEFINED_KINDS

CHART = Path(__file__).with_name("muster")
HEADER = "# Written by charts/generate.py. Edit src/muster/formats instead.\n"
NOTES = {
    "image": "Required: an image that you built from muster's Dockerfile.",
    "imagePullSecrets": "Such as [{name: my-registry}].",
    "replicas": "One leads, and all serve the webhook.",
    "config": "The controller's configuration file, ClearML's queues included: docs/controller.md.",
    "files": "Files to put beside it, by name, such as a pod template for ClearML.",
    "clearmlSecret": "A Secret in muster's namespace with the CLEARML_* variables, if any.",
}
COMPUTED = {
    "image": 'required "set `image` to one built from the Dockerfile" .Values.image',
    "configText": "toJson .Values.config",
    "digest": "list .Values.config .Values.files | toJson | sha256sum",
}


def files() -> dict[str, str]:
    expressions = {name: f".Values.{name}" for name in spelled(Values())} | COMPUTED
    blanks = {name: f"{{{{ {text} | toJson }}}}" for name, text in expressions.items()}
    templates = {
        f"templates/{name}.yaml": re.sub(
            r"'(\{\{ .* \| toJson \}\})'", r"\1", release.as_yaml(part)
        )
        for name, part in release.parts("{{ .Release.Namespace }}", blanks).items()
    }
    crds = {
        f"crds/{each['metadata']['name']}.yaml": release.as_yaml([each])
        for each in map(crd.definition, DEFINED_KINDS)
    }
    whole = {"Chart.yaml": _chart(), "values.yaml": _values(), **templates, **crds}
    return {path: HEADER + text for path, text in whole.items()} | {"values.schema.json": _schema()}


def _schema() -> str:
    """So that Helm too refuses a misspelt value. `global` is what a parent chart passes on."""
    schema = msgspec.json.schema(Values)["$defs"]["Values"]
    schema["properties"]["global"] = {"type": "object"}
    return json.dumps(schema, indent=2) + "\n"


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
    return "".join(
        (f"\n# {NOTES[name]}\n" if name in NOTES else "\n") + release.as_yaml([{name: default}])
        for name, default in spelled(Values()).items()
    )


if __name__ == "__main__":
    shutil.rmtree(CHART, ignore_errors=True)
    for name, text in files().items():
        (CHART / name).parent.mkdir(parents=True, exist_ok=True)
        (CHART / name).write_text(text)
