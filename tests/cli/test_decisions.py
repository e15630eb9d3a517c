"""The pure parts: flags, names, addresses and wording."""

import socket

import pytest

from muster.api.errors import BadField
from muster.cli.commands.controller import address
from muster.cli.errors import CommandError
from muster.cli.job_report import Program
from muster.cli.submit import payload
from muster.cli.submit.api_errors import reworded
from muster.cli.submit.compose import job, plan
from muster.cli.submit.flags import Flags
from muster.cli.submit.host import free_ports
from muster.cli.tables import age
from muster.cli.terminal import printable
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.view.phrases import numbers
from tests.support.training import read, variables


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python src/Train_GPT.py --config a.yaml", "train-gpt-x"),
        ("/usr/bin/torchrun -m app", "torchrun-x"),
        ("./01_prepare.sh", "prepare-x"),
        ("训练", "job-x"),
        ("a" * 100, "a" * 40 + "-x"),
    ],
)
def test_a_job_is_named_after_what_it_runs(command, name):
    assert plan(command.split(), Flags(), "x").name == name


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (Flags(nodes=0), "--nodes is 0"),
        (Flags(nodes=10_001), "--nodes is 10001"),
        (Flags(gpus="-1"), "--gpus is '-1'"),
        (Flags(cpu="-1"), "--cpu is '-1'"),
        (Flags(memory="lots"), "--memory is 'lots'"),
        (Flags(memory="512"), "under 1 MB"),
        (Flags(time="30"), "--time is '30'"),
        (Flags(time="0s"), "at least 1s"),
        (Flags(name="My_Job"), "such as 'my-job'"),
        (Flags(name=""), "--name is ''"),
        (Flags(name="a" * 52), "up to 51"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises((CommandError, BadField), match=message):
        plan(["true"], flags, "x")


@pytest.mark.parametrize("command", [[""], ["cat", "caf\udce9"]])
def test_commands_that_cannot_be_sent(command):
    with pytest.raises(CommandError):
        plan(command, Flags(), "x")


@pytest.mark.parametrize("workdir", [None, payload.Payload("workdir-x", [{}])])
def test_a_command_is_shown_as_it_was_typed(workdir):
    planned = plan(["sh", "-c", "echo $RANK $$", "sh"], Flags(image="i"), "x")
    made = read(job(planned._replace(payloads=payload.Payloads(workdir=workdir)), None))
    (container,) = made.pod_builder(made.state())(ReplicaId("worker", 0))["spec"]["containers"]
    assert Program(command=container["command"]).as_typed() == "sh -c 'echo $RANK $$' sh"


@pytest.mark.parametrize(
    ("attempts", "words"),
    [([3], "3"), ([1, 2], "1 and 2"), (range(1, 8), "1 to 7"), ([1, 3, 4, 5], "1 and 3 to 5")],
)
def test_attempts_are_listed_as_ranges(attempts, words):
    assert numbers(attempts) == words


def test_flags_become_fields():
    flags = Flags("big", nodes=4, gpus="8", cpu="0", memory="4Gi", image="i", time="1h30m")
    made = read(job(plan(["torchrun", "t.py"], flags, "x"), None))
    pod = made.pod_builder(made.state())(ReplicaId("worker", 3))
    (container,), env = pod["spec"]["containers"], variables(pod)
    assert (made.policy().time_limit, made.policy().minimum, made.policy().coupled) == (
        5400,
        4,
        True,
    )
    assert len(env) == len(container["env"])
    assert container["resources"] == {
        "requests": {"memory": "4Gi"},
        "limits": {"nvidia.com/gpu": 8},
    }
    assert (env["MASTER_ADDR"], env["MASTER_PORT"]) == ("big-worker-0", "29500")
    assert (env["PET_NNODES"], env["PET_NPROC_PER_NODE"]) == ("4", "8")


def test_the_ranks_move_off_the_port_that_one_on_a_dead_node_may_still_call():
    made = read(job(plan(["true"], Flags(nodes=2, image="i"), "x"), None))
    env = variables(made.pod_builder(JobState(attempt=2, left_pod_in=1))(ReplicaId("worker", 1)))
    assert env["MASTER_PORT"] == env["PET_MASTER_PORT"] == "29501"


def test_a_port_is_neither_bound_nor_claimed():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with pytest.raises(CommandError):
            next(free_ports([], range(port, port + 1)))
    with pytest.raises(CommandError):
        next(free_ports([str(port)], range(port, port + 1)))
    assert next(free_ports([], range(port, port + 1))) == port


@pytest.mark.parametrize(
    ("text", "expected"), [("localhost:80", ("localhost", 80)), ("[::1]:443", ("::1", 443))]
)
def test_addresses(text, expected):
    assert address(text, "--listen") == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            'Job in version "v1" cannot be handled as a Job: json: cannot unmarshal number into Go'
            " struct field EnvVar.spec.template.spec.containers.env.value of type string",
            "spec.template.spec.containers.env.value cannot be a number; put it in quotes",
        ),
        (
            'Job.batch "j" is invalid: spec.x: Required value',
            "spec.x: Required value; correct that",
        ),
    ],
)
def test_the_servers_complaints(message, expected):
    assert reworded(message) == expected


@pytest.mark.parametrize(
    ("seconds", "text"), [(-3, "0s"), (119, "119s"), (120, "2m"), (7200, "2h"), (10**6, "11d")]
)
def test_ages(seconds, text):
    assert age(seconds) == text


def test_text_cannot_steer_the_terminal():
    assert printable("é[b]\x1b]0;x\x07\r\x9b\u202e") == "é[b]\\x1b]0;x\\x07\\r\\x9b\\u202e"
