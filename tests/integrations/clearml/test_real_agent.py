"""The real SDK enqueues, and the real agent executes in a pod of the local cluster."""

import json
import os
import sys

import pytest

from muster.local import binaries
from tests.cli.shell import Shell, environment, gate
from tests.support.waiting import until

PYTHON = os.environ.get("MUSTER_TEST_CLEARML_PYTHON", sys.executable)
SCRIPT = """
import os, pathlib, subprocess
from clearml import Task
Task.force_requirements_env_freeze(requirements_file="/dev/null")
task = Task.init("muster", "a test", reuse_last_task_id=False, auto_resource_monitoring=False)
task.set_base_docker(
    docker_image="any",
    docker_arguments="-e GREETING=hello --privileged",
    docker_setup_bash_script=[
        "export FROM_SETUP=$FROM_ADMIN",
        "echo 'agent.git_host: from-setup' >> ~/clearml.conf",
    ],
)
pathlib.Path({folder!r}, "id").write_text(task.id)
task.execute_remotely(queue_name={queue!r})
with open({folder!r} + "/runs", "a") as runs:
    print(os.environ["GREETING"], os.environ["FROM_SETUP"], file=runs)
{body}
"""


class Researcher:
    def __init__(self, muster, clearml, queue_name):
        self.muster, self.clearml, self.queue_name = muster, clearml, queue_name
        self.folder = muster.folder

    async def submit(self, body):
        script = self.folder / "train.py"
        script.write_text(SCRIPT.format(folder=str(self.folder), queue=self.queue_name, body=body))
        await Shell(self.muster.env, self.folder, program=(PYTHON,)).ok(script)
        return (self.folder / "id").read_text()

    async def submit_gated(self):
        task = await self.submit(f"subprocess.run({gate(self.folder / 'go')!r}, shell=True)")
        await until(lambda: self.runs() == 1)
        return task

    def runs(self):
        path = self.folder / "runs"
        return path.read_text().splitlines().count("hello there") if path.exists() else 0

    async def states(self):
        """Of the task's Jobs, once all have ended."""

        async def probe():
            states = [job["state"] for job in (await self.muster.listed()).values()]
            return set(states) <= {"Succeeded", "Failed"} and sorted(states)

        return await until(probe)


@pytest.fixture
async def researcher(clearml, queue_name, tmp_path):
    variables = {"LOCAL_PYTHON": PYTHON, "CLEARML_AGENT_SKIP_PYTHON_ENV_INSTALL": "1"}
    variables["CLEARML_AGENT_SKIP_CONTAINER_APT"] = "1"  # the pod's files are this machine's
    container = {"env": [{"name": name, "value": value} for name, value in variables.items()]}
    (tmp_path / "pod.json").write_text(json.dumps({"spec": {"containers": [container]}}))
    (tmp_path / "agent.conf").write_text(
        'agent { git_user: from-admin, extra_docker_shell_script: ["FROM_ADMIN=there"] }'
    )
    files = {"template": "pod.json", "agentConfig": "agent.conf"}
    settings = {"clearml": {"queues": [{"name": queue_name}], **files}}
    (tmp_path / "muster.json").write_text(json.dumps(settings))
    env = environment(tmp_path, binaries.ensure()) | {
        "CLEARML_API_ACCESS_KEY": clearml.keys[0],
        "CLEARML_API_SECRET_KEY": clearml.keys[1],
        **{f"CLEARML_{name}_HOST": clearml.url for name in ("API", "WEB", "FILES")},
    }
    muster = Shell(env, tmp_path)
    await muster.ok("up", "--config", "muster.json")
    yield Researcher(muster, clearml, queue_name)
    await muster.ok("down")


@pytest.mark.parametrize(
    ("body", "status", "state"),
    [("", "completed", "Succeeded"), ("__import__('not_installed')", "failed", "Failed")],
)
async def test_a_task_runs_once(researcher, clearml, body, status, state):
    await clearml.until(await researcher.submit(body), status)
    assert (await researcher.states(), researcher.runs()) == ([state], 1)


async def test_the_agent_uses_the_images_packages_and_shows_no_secret(researcher, clearml):
    await researcher.submit_gated()
    log = (await researcher.muster.ok("logs", *await researcher.muster.listed())).out
    assert "agent.package_manager.system_site_packages = true" in log
    assert "agent.git_user = from-admin" in log
    assert "agent.git_host = from-setup" in log
    assert clearml.keys[1] not in log


async def test_an_abort_ends_the_pod(researcher, clearml):
    task = await researcher.submit_gated()
    await clearml.call("tasks.stop", task=task)
    await clearml.until(task, "stopped")
    assert (await researcher.states(), researcher.runs()) == (["Failed"], 1)


async def test_cancelling_shows_in_clearml(researcher, clearml):
    task = await researcher.submit_gated()
    await researcher.muster.ok("cancel", *await researcher.muster.listed())
    await clearml.until(task, "stopped", "cancelled")


async def test_a_task_that_loses_its_pod_runs_again(researcher, clearml):
    task = await researcher.submit_gated()
    await researcher.muster.ok("down")
    await researcher.muster.ok("up", "--config", "muster.json")
    await until(lambda: researcher.runs() == 2)
    (researcher.folder / "go").touch()
    await clearml.until(task, "completed")
    assert await researcher.states() == ["Failed", "Succeeded"]
