"""The Helm chart and `muster install` are one installation."""

import json
import re

import pytest
import yaml

from charts import generate
from muster.api.errors import BadField
from muster.cli.commands import install
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.install.manifests import deployment
from muster.install.manifests.values import Values, as_json
from tests.support import helm

TEMPLATE = "kind: Pod\nspec:\n  containers:\n    - {name: 'tâche', image: \"{{ no }}\"}\n"
EVERYTHING = {
    "imagePullPolicy": "Always",
    "imagePullSecrets": [{"name": "ours"}],
    "replicas": 3,
    "resources": {"requests": {"cpu": None}, "limits": {"memory": "4Gi"}},
    "nodeSelector": {"pool": "true"},
    "tolerations": [{"operator": "Exists"}],
    "priorityClassName": "system-cluster-critical",
    "config": {
        "recovery": {"maxDisruptions": 5_000_000},
        "clearml": {"queues": [{"name": "big jobs"}], "template": "pod.yaml"},
    },
    "files": {"pod.yaml": TEMPLATE},
    "clearmlSecret": "keys",
    "historySecret": "database",
}


@pytest.fixture
def dry_run(tmp_path, capsys):
    async def printed(values):
        (path := tmp_path / "values.yaml").write_text(json.dumps(values))
        options = {"crds_only": False, "dry_run": True, "take_over": False, "leave": ()}
        await install.install(Target("123"), None, path, "0s", **options)
        return capsys.readouterr().out

    return printed


def by_name(text):
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


def test_the_chart_is_up_to_date():
    paths = (path for path in helm.CHART.rglob("*") if path.is_file())
    stored = {str(path.relative_to(helm.CHART)): path.read_text() for path in paths}
    stale = {name for name, _ in stored.items() ^ generate.files().items()}
    assert not stale, "run `python charts/generate.py`"


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
async def test_helm_renders_what_muster_install_applies(values, dry_run, tmp_path):
    ours = by_name(await dry_run(values | {"image": "ours/muster:1"}))
    options = ("--include-crds", "--namespace=123", f"--values={tmp_path / 'values.yaml'}")

    helms = by_name(await helm.run(tmp_path, "template", "any", helm.CHART, *options))

    del ours["Namespace", "123"]  # which Helm makes apart from the chart
    assert helms == ours
    crds = [name for kind, name in ours if kind == "CustomResourceDefinition"]
    assert crds
    assert not [name for name in crds if name.endswith(("jobset.x-k8s.io", "trainer.kubeflow.org"))]


async def test_helm_can_print_all_but_the_crds(tmp_path):
    printed = await helm.run(tmp_path, "template", helm.CHART, "--set=image=any,skipCrds=true")
    kinds = {kind for kind, _ in by_name(printed)}
    assert kinds & {"Deployment", "CustomResourceDefinition"} == {"Deployment"}


@pytest.mark.parametrize(
    ("settings", "words"), [("replicas=1", "set `image`"), ("image=any,replica=1", "'replica'")]
)
async def test_helm_refuses_a_missing_image_and_a_misspelt_value(settings, words, tmp_path):
    with pytest.raises(AssertionError, match=words):
        await helm.run(tmp_path, "template", "any", helm.CHART, f"--set={settings}")


async def test_the_values_in_the_manual(dry_run):
    manual = (helm.CHART.parents[1] / "docs/operating.md").read_text()
    defaults, clearml = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL))
    assert defaults == as_json(Values())
    made = by_name(await dry_run(clearml | {"image": "any"}))
    assert made["ConfigMap", deployment.FILES]["data"] == clearml["files"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"image": ""}, "--image"),
        ({"replica": 1}, "unknown field `replica`"),
        ({"replicas": "two"}, "$.replicas"),
        ({"files": {"../x": ""}}, "'../x' cannot be one of `files`"),
        ({"config": {"placment": {}}}, "config: "),
        ({"config": EVERYTHING["config"]}, "cannot read the ClearML template files/pod.yaml"),
    ],
)
async def test_a_mistake_in_the_values_is_refused_before_any_pod_meets_it(values, words, dry_run):
    with pytest.raises((CommandError, BadField), match=re.escape(words)):
        await dry_run({"image": "any"} | values)


def test_the_image_runs_as_the_user_that_the_pods_ask_for():
    lines = (helm.CHART.parents[1] / "Dockerfile").read_text().splitlines()
    assert f"USER {deployment.USER}:{deployment.USER}" in lines
