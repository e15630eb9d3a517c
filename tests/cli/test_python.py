"""`muster.submit`."""

import asyncio
import dataclasses
import functools
import json
import os
import pickle
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import cloudpickle
import pytest

import muster
from muster import keys
from muster.api.logs import result
from muster.api.logs.container_log import HISTORY_PER_RUN, KEPT_PER_RUN, SHORTEST_LINE
from muster.cli.options import Target
from muster.cli.submit.flags import Flags
from muster.cli.submit.request import FILES
from muster.sdk import functions, runner
from muster.sdk.options import read_options
from muster.view.logs import log_lines
from tests.support.waiting import until

cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def submit(cluster_env, kubectl, monkeypatch, tmp_path):
    monkeypatch.setenv("MUSTER_HOME", cluster_env["MUSTER_HOME"])
    monkeypatch.chdir(tmp_path)
    return functools.partial(muster.submit, namespace=kubectl.namespace, local=True, cpu="10m")


async def test_functions_and_commands_from_inside_an_event_loop(
    submit, remote, proxy, kubectl, capfd
):
    def add(a, b):
        print("adding", end="")
        return a + b + int(os.environ["RANK"]), os.environ["COLOUR"]

    def crash():
        if os.environ["RANK"] == "1":
            raise KeyError("lr")
        threading.Event().wait()

    pair = submit(add, 1, 2, nodes=2, env={"COLOUR": "a=b"}, time=timedelta(hours=1))
    crashed = submit(crash, nodes=2)
    failed = submit("sh -c 'echo last words; exit 3'")
    sweep = submit(lambda: int(os.environ["MUSTER_ARRAY_INDEX"]) ** 2, array="2-3")
    waiting = await asyncio.to_thread(submit, ["sleep", "600"], after_ok=pair)
    too_large = submit(["true"], gpus=2)

    assert (pair.name[:4], pair.results()) == ("add-", [(3, "a=b"), (4, "a=b")])
    assert pair.logs() == "[0] adding\n[1] adding\n"
    with pytest.raises(KeyError, match="lr") as caught:
        crashed.result()
    assert "in rank 1 of" in str(caught.value.__cause__)
    assert 'raise KeyError("lr")' in str(caught.value.__cause__)
    with pytest.raises(muster.JobFailed, match=r"(?s)code 3.*last words"):
        failed.result()
    assert failed.wait().exit_code == 3
    assert [job.result() for job in sweep] == [4, 9]
    with pytest.raises(TimeoutError, match="sleep-"):
        waiting.wait(0)
    waiting.cancel()
    with pytest.raises(muster.JobFailed):
        waiting.result()
    with pytest.raises(muster.JobFailed, match="cannot start"):
        too_large.wait()
    with pytest.raises(muster.MusterError, match="--memory"):
        submit(["true"], memory="much")
    assert capfd.readouterr() == ("", "")

    assert (await remote.ok("logs", pair.name, "--rank", 1)).out == "adding"

    await until(lambda: kubectl.list("KeptLog", f"{keys.JOB_UID}={pair.uid}"))
    await kubectl.delete_all("Pod")
    # Through the proxy it is like any other cluster, whose nodes' files are out of reach.
    cluster = pair.cluster._replace(target=Target(pair.namespace, kubeconfig=proxy.kubeconfig))
    copy = pickle.loads(pickle.dumps(dataclasses.replace(pair, cluster=cluster)))
    assert await asyncio.to_thread(copy.result, rank=1) == (4, "a=b")


def run_here(function, folder, **settings):
    """What a job would write to its log."""
    request = functions.request_for(function, (), Flags(), local=False)
    for name, data in request.files.items():
        (folder / name).write_bytes(data)
    changed = json.loads(request.files[runner.SETTINGS]) | settings
    (folder / runner.SETTINGS).write_text(json.dumps(changed))
    script = request.command[1].replace(FILES, str(folder))
    bare = [sys.executable, "-I", "-S", script]  # with no package at all
    return subprocess.run(bare, cwd=folder, stdout=subprocess.PIPE, check=False).stdout


@pytest.mark.parametrize(
    ("size", "room"), [(result.ALWAYS_KEPT, KEPT_PER_RUN), (result.LARGEST, HISTORY_PER_RUN)]
)
def test_the_largest_results_fit_where_logs_are_kept(tmp_path, size, room):
    log = run_here(lambda: os.urandom(size - 400), tmp_path)
    assert len(functions.outcome(result.read_result(log), "it")) == size - 400
    assert len(log) + log.count(b"\n") * SHORTEST_LINE < room - 2000
    assert max(map(len, log.splitlines(keepends=True))) <= result.LONGEST_LINE
    assert result.read_result(log[100:]) is None


def odd_error():
    class Odd(Exception):
        def __init__(self, a, b):
            super().__init__("odd")

    raise Odd(1, 2)


@pytest.mark.parametrize(
    ("function", "settings", "error", "words"),
    [
        (lambda: 1, {"python": "3.2"}, muster.ImageMismatch, "for Python 3.2, and the image has"),
        (pytest.skip, {}, muster.ImageMismatch, "No module named '_pytest'.*workdir"),
        (lambda: os.urandom(2**20), {}, muster.JobFailed, "may have 512 KiB"),
        (lambda: threading.Lock(), {}, muster.JobFailed, "result cannot be pickled"),
        (odd_error, {}, muster.JobFailed, "raised .*Odd: odd"),
    ],
)
def test_what_cannot_come_back_is_explained(tmp_path, function, settings, error, words):
    log = run_here(function, tmp_path, **settings)
    with pytest.raises(error, match=words):
        functions.outcome(result.read_result(log), "it")


def test_a_result_is_hidden_however_the_log_is_split():
    log = b"a\x1e\nhalf a line" + result.MARK + b"1/1 QUJD\nlater\n"
    stamped = b"".join(b"2026-01-01T00:00:00Z " + line + b"\n" for line in (b"a", result.MARK))
    assert [line.text for line in log_lines(stamped)] == ["a"]
    for cut in range(len(log)):
        shown, held = result.split_unfinished(log[:cut])
        assert (
            shown + b"".join(result.split_unfinished(held + log[cut:]))
        ) == b"a\x1e\nhalf a linelater\n"


def test_the_options_are_those_of_the_command():
    ours = {*muster.Options.__annotations__, "array"}
    assert ours == {*Flags._fields, *Target._fields} - {"interactive", "tty"}
    given = {"gpus": 2, "workdir": Path("a"), "secret": "KEY", "queue": None, "namespace": "lab"}
    assert read_options(given) == (Target("lab"), Flags(gpus="2", workdir="a", secret=["KEY"]))


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ([print], {"gpu": 1}, "did you mean 'gpus'"),
        ([print], {"lr": 1}, "functools.partial"),
        ([print], {"nodes": "2"}, "nodes is '2'"),
        (["python", "train.py"], {}, "one list of words"),
        ([[]], {}, "one list of words"),
    ],
)
def test_a_wrong_call_is_a_type_error(arguments, options, words):
    with pytest.raises(TypeError, match=words):
        muster.submit(*arguments, **options)


def test_importing_muster_imports_nothing_else():
    script = "import sys; old = {*sys.modules}; import muster; print(*sorted({*sys.modules} - old))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"muster muster.version\n"
