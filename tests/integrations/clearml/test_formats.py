"""Docker arguments, templates, settings, and the script that starts the agent."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.integrations.clearml import settings
from muster.integrations.clearml.controllers import config as clearml_config
from muster.integrations.clearml.controllers import connection
from muster.integrations.clearml.docker import read_arguments
from muster.integrations.clearml.job import (
    AgentConfig,
    Route,
    Surroundings,
    agent_files,
    render_job,
)
from muster.integrations.clearml.task import Container, Entry, Task
from muster.integrations.clearml.template import read_template
from muster.kube import certificates
from tests.support.waiting import until

CONF = 'api { api_server: "http://file", credentials { access_key: a, secret_key: hush } }\n'
AROUND = Surroundings({"CLEARML_API_HOST": "http://api"}, "keys", False, "fallback")


def pod_spec(template=None, around=AROUND, **container):
    route = Route("q", "ns", "lq", read_template(template or {"spec": {}}, "t.yaml"))
    job, _ = render_job(
        Task("id", container=Container(**container)), Entry("id", "t"), "q", route, around
    )
    return job["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("text", "env", "shm", "ignored"),
    [
        (
            "-e A=1 --env B=2 --env=C=3=4 -eD= -e 'E=a b'",
            {"A": "1", "B": "2", "C": "3=4", "D": "", "E": "a b"},
            None,
            [],
        ),
        ("--shm-size 8g", {}, 8 * 2**30, []),
        ("--shm-size=512MB", {}, 2**29, []),
        ("--shm-size lots -e HOME -e", {}, None, ["--shm-size", "-e", "-e"]),
        (
            "--privileged -v/:/host --user=root --network host --cap-add SYS_ADMIN",
            {},
            None,
            ["--privileged", "-v", "--user", "--network", "--cap-add"],
        ),
        (
            "-e NVIDIA_VISIBLE_DEVICES=all -e CLEARML_API_HOST=x",
            {},
            None,
            ["-e NVIDIA_VISIBLE_DEVICES", "-e CLEARML_API_HOST"],
        ),
    ],
)
def test_docker_arguments(text, env, shm, ignored):
    options = read_arguments(text)
    assert (options.env, options.shm_bytes, options.ignored) == (env, shm, ignored)


def test_the_template_the_task_and_muster_are_merged_in_that_order():
    env = [{"name": name, "value": "template"} for name in ("A", "B", "CLEARML_API_SECRET_KEY")]
    mounts = [{"name": "data", "mountPath": "/data"}, {"name": "small", "mountPath": "/dev/shm"}]
    containers = [
        {"name": "mine", "image": "base", "env": env, "volumeMounts": mounts},
        {"name": "proxy"},
    ]

    spec = pod_spec(
        {"spec": {"containers": containers}},
        arguments="-e B=$(CLEARML_API_SECRET_KEY) --shm-size 1k",
    )

    (container,) = spec["containers"]
    values = {each["name"]: each.get("value") for each in container["env"]}
    assert (container["name"], container["image"]) == ("mine", "base")
    assert (values["A"], values["B"], values["CLEARML_API_SECRET_KEY"]) == (
        "template",
        "$$(CLEARML_API_SECRET_KEY)",
        None,
    )
    assert [mount["name"] for mount in container["volumeMounts"]] == ["data", "muster-shm"]
    assert spec["initContainers"] == [{"name": "proxy", "restartPolicy": "Always"}]


@pytest.mark.parametrize(
    ("image", "used"), [(None, "fallback"), ("own:1", "own:1"), (" own:1 -e A=1", "own:1")]
)
def test_the_image(image, used):
    assert pod_spec(image=image)["containers"][0]["image"] == used


def test_the_pod_has_the_glues_labels():
    route = Route("Big_Jobs (A100)", "ns", "lq", read_template({"spec": {}}, "t.yaml"))
    job, _ = render_job(Task("id", parent="abc"), Entry("id", "t"), "q1", route, AROUND)
    assert job["spec"]["template"]["metadata"]["labels"] == {
        "CLEARML": "agent-muster",
        "clearml-agent-queue": "q1",
        "clearml-agent-queue-name": "big-jobs-a100",
        "clearml-parent-task-id": "abc",
        "muster/clearml-task": "id",
    }


GLUES = """agent {
  extra_docker_shell_script: ["apt-get install -y bindfs", "echo ${HOME}"]
  default_docker { image: "site:1", arguments: ["--ipc=host", "-e", "A=b c"] }
  docker_force_pull: true
}"""


def load_agent_config(folder, text, **more):
    (folder / "agent.conf").write_text(text)
    file = settings.ClearmlSettings(agent_config="agent.conf", **more)
    return clearml_config.load(file, folder, ["q"], None, 1)


def test_the_glues_settings_are_read_from_the_agents_config(tmp_path):
    config = load_agent_config(tmp_path, GLUES)

    agent = config.agent_config
    assert agent_files(agent, "")["setup.sh"] == "apt-get install -y bindfs\necho ${HOME}"
    assert (config.default_image, agent.force_pull) == ("site:1", True)
    assert read_arguments(agent.arguments).env == {"A": "b c"}
    assert load_agent_config(tmp_path, GLUES, default_image="own").default_image == "own"
    assert load_agent_config(tmp_path, "sdk.x: 1").default_image == "python:3.12"
    with pytest.raises(BadField, match="extra_docker_shell_script must be a list of texts"):
        load_agent_config(tmp_path, "agent.extra_docker_shell_script: [{a: 1}]")


@pytest.mark.parametrize(
    ("own", "applies"), [({}, True), ({"image": "own"}, False), ({"arguments": "-e B=1"}, False)]
)
def test_default_arguments_are_for_a_task_with_no_image_and_no_arguments(own, applies):
    around = replace(AROUND, default_arguments="-e A=1", force_pull=True)
    (container,) = pod_spec(around=around, **own)["containers"]
    assert ({"name": "A", "value": "1"} in container["env"]) == applies
    assert container["imagePullPolicy"] == "Always"


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ({"kind": "Deployment", "spec": {}}, "a Pod or a Job"),
        ({"containers": []}, "no spec"),
        ({"spec": {"containers": {"name": "x"}}}, "containers"),
        ({"spec": {"containers": [{"env": [{"value": "1"}]}]}}, "name"),
        (["a"], r"t\.yaml"),
    ],
)
def test_a_malformed_template_is_named(template, complaint):
    with pytest.raises(BadField, match=complaint):
        read_template(template, "t.yaml")


def test_what_a_template_sets_in_vain_is_named(tmp_path, caplog):
    pod = {"restartPolicy": "OnFailure", "containers": [{"command": ["x"]}, {"command": ["y"]}]}
    spec = {"backoffLimit": 0, "activeDeadlineSecond": 9, "template": {"spec": pod}}
    (tmp_path / "t.json").write_text(json.dumps({"kind": "Job", "metdata": {}, "spec": spec}))

    clearml_config.load(settings.ClearmlSettings(), tmp_path, ["gpu"], tmp_path / "t.json", 1)

    named = "metdata, spec.activeDeadlineSecond, restartPolicy, containers[0].command; check"
    assert named in caplog.text


def test_routes_from_the_file_and_from_flags(tmp_path):
    (tmp_path / "gpu.yaml").write_text(
        "metadata: {namespace: lab, labels: {kueue.x-k8s.io/queue-name: own}}\nspec: {}\n"
    )
    file = settings.ClearmlSettings((settings.QueueSettings("gpu", template="gpu.yaml"),))
    routes = clearml_config.load(file, tmp_path, ["plain", "a=b=ns/lq"], None, 1).routes
    assert [(r.queue, r.namespace, r.local_queue) for r in routes] == [
        ("gpu", "lab", "own"),
        ("plain", "default", "default"),
        ("a=b", "ns", "lq"),
    ]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["q=ns"], "NAMESPACE/LOCALQUEUE"),
        (["q=NS/x"], "'NS'"),
        (["q", "q"], "twice"),
        ([""], "empty"),
    ],
)
def test_a_bad_flag_is_named(flags, complaint):
    with pytest.raises(BadField, match=complaint):
        clearml_config.load(settings.ClearmlSettings(), Path(), flags, None, 1)


def test_clearml_conf_is_read_as_clearmls_own_tools_read_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    more = "api.credentials.access_key: ${THE_KEY}\napi.verify_certificate: off\nsdk.x: ${UNSET}\n"
    (tmp_path / "own.conf").write_text(CONF + more)
    found = connection.find({"CLEARML_CONFIG_FILE": "~/own.conf", "THE_KEY": "b"}, tmp_path)
    assert (found.access_key, found.verify()) == ("b", False)


def test_variables_go_before_clearml_conf(tmp_path):
    (tmp_path / "clearml.conf").write_text(
        "api {\n  api_server: http://file:8008\n  verify_certificate: false\n"
        '  credentials {"access_key": "a", "secret_key": "hush"}\n}\nsdk.x: ${UNSET}\n'
    )
    found = connection.find({"CLEARML_API_ACCESS_KEY": "b"}, tmp_path)
    assert (found.url, found.access_key, found.secret_key, found.verify()) == (
        "http://file:8008",
        "b",
        "hush",
        False,
    )
    assert "hush" not in repr(found)
    assert found.unshared == tmp_path / "clearml.conf"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "needs CLEARML_API_HOST"),
        ('api { key: "hush', "not valid HOCON"),
        (f'{CONF}api.api_server: "http://me:hush@file"', "no user or password"),
        (f'{CONF}api.api_server: "http://file:80o8"', "not a plain URL"),
        (f'{CONF}api.verify_certificate: "/no/such.pem"', "PEM file"),
    ],
)
def test_a_server_that_is_not_named_or_named_badly_is_refused(tmp_path, text, complaint):
    if text:
        (tmp_path / "clearml.conf").write_text(text)
    with pytest.raises(BadField, match=complaint) as error:
        connection.find({}, tmp_path)
    assert "hush" not in str(error.value)


def test_pods_get_the_authorities_that_muster_trusts_and_no_private_key(tmp_path):
    root = certificates.authority("lab")
    (tmp_path / "lab.pem").write_text(root.key + root.certificate)
    (tmp_path / "clearml.conf").write_text(f'{CONF}api.verify_certificate: "{tmp_path}/lab.pem"')

    found = connection.find({}, tmp_path)

    files = agent_files(AgentConfig(), found.authorities)
    assert (files["ca.pem"], len(found.verify().get_ca_certs())) == (root.certificate, 1)
    assert files["clearml.conf"].strip() == 'api.verify_certificate: "/etc/muster-clearml/ca.pem"'
    assert "CLEARML_API_HOST_VERIFY_CERT" not in found.public


def test_a_file_with_keys_is_not_given_to_tasks(tmp_path):
    (tmp_path / "own.conf").write_text(CONF)
    with pytest.raises(BadField, match=r"take api\.credentials out"):
        clearml_config.load(
            settings.ClearmlSettings(agent_config="own.conf"), tmp_path, ["q"], None, 1
        )


AGENT = """
import os, pathlib, signal, subprocess, sys
signal.signal(signal.SIGTERM, lambda *_: pathlib.Path("reported-an-abort").touch())
pathlib.Path("arguments").write_text(" ".join([os.environ["FROM_SETUP"], *sys.argv[1:]]))
task = "trap 'touch saved; exit' TERM; touch running; while sleep 0.05; do :; done"
subprocess.run(["sh", "-c", task])
"""


async def test_on_sigterm_the_task_may_save_its_work_and_the_agent_reports_nothing(tmp_path):
    (tmp_path / "clearml_agent.py").write_text(AGENT)
    (container,) = pod_spec(setup_shell_script="set -e; export FROM_SETUP=yes; set -- gone")[
        "containers"
    ]
    env = {each["name"]: each["value"] for each in container["env"] if "value" in each}
    env |= {"PATH": os.environ["PATH"], "LOCAL_PYTHON": sys.executable}
    env |= {"CLEARML_AGENT_NO_UPDATE": "1", "CLEARML_AGENT_SKIP_CONTAINER_APT": "1"}
    words = [word.replace("$$", "$") for word in container["command"] + container["args"]]
    pod = await asyncio.create_subprocess_exec(*words, env=env, cwd=tmp_path)
    await until((tmp_path / "running").exists)

    pod.send_signal(signal.SIGTERM)

    assert await pod.wait() == 143
    assert (
        tmp_path / "arguments"
    ).read_text() == "yes execute --full-monitoring --require-queue --id id"
    assert (tmp_path / "saved").exists()
    assert not (tmp_path / "reported-an-abort").exists()
