"""Reading sbatch scripts, and running them as their pods would, with no cluster."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from muster.api.errors import BadField
from muster.cli.errors import CommandError
from muster.cli.sbatch import script
from muster.cli.sbatch.pod.layout import Allocation, lay_out
from muster.cli.sbatch.pod.options import split
from muster.cli.sbatch.request import request_for
from muster.cli.sbatch.translate import translate
from muster.cli.submit.flags import Flags
from muster.cli.submit.host import free_ports
from muster.cli.submit.report import Report
from muster.cli.submit.spellings import read_time
from tests.support.waiting import PATIENCE


def translated(options, body="srun true", yours=None, **typed):
    parsed = script.parse(f"#!/bin/bash\n#SBATCH {options}\n{body}\n", "j")
    return translate(parsed, Flags(**typed), yours or {})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-N2 --ntasks-per-node 4 -c 8 --gres=gpu:4", {"nodes": 2, "cpu": "32", "gpus": "4"}),
        ("-n 16 --tasks-per-node=8 --gpus-per-task=1", {"nodes": 2, "cpu": "8", "gpus": "8"}),
        ("--nodes=2-4 -G A100:8 --mem-per-gpu=10G", {"gpus": "a100:4", "memory": "40960Mi"}),
        ("-N 4 -n 2 --gres gpu:h100,tmp:1G", {"nodes": 2, "gpus": "h100:1"}),
        ("-n 3 -c 2 --mem-per-cpu=500 # a comment", {"nodes": 1, "memory": "3000Mi"}),
        ("--gpus-per-node=2 --cpus-per-gpu=3 --mem=1gb", {"cpu": "6", "memory": "1024Mi"}),
        (
            "-p gpu,long -q high -a 1-9:2%2",
            {"queue": "gpu", "priority": "high", "array": "1-9:2%2"},
        ),
        ("-d afterok:a:b,afterany:c", {"after_ok": ["a", "b"], "after_any": ["c"]}),
        ("-t 5 --signal=B:USR1 --requeue", {"signal": "USR1@60", "requeue_on_timeout": False}),
        ("--mem=0 --time=UNLIMITED --signal=USR1", {"memory": None, "time": None, "signal": None}),
    ],
)
def test_lines_become_options(options, expected):
    flags = translated(options).flags
    assert {name: getattr(flags, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "seconds"), [("30", 1800), ("2:30", 150), ("1:02:03", 3723), ("1-2:30", 95400)]
)
def test_a_time_means_what_it_means_to_slurm(text, seconds):
    assert read_time(translated(f"--time={text}").flags.time) == seconds


def test_typed_options_win():
    job = translated("-N 4 --ntasks-per-node=2 -G 8 -p gpu -t 5", nodes=2, queue="q", time="1h")
    assert (job.flags.queue, job.flags.time, job.flags.gpus) == ("q", "1h", "4")
    assert job.resources.tasks == [2, 2]


def test_a_script_that_requeues_itself_goes_back_in_line():
    body = "trap 'scontrol requeue $SLURM_JOB_ID' USR1"
    assert translated("-t 5 --signal=B:USR1", body).flags.requeue_on_timeout


@pytest.mark.parametrize(
    ("options", "exports"),
    [("-n1", ["LR"]), ("--export=NONE", []), ("--export=ALL,A=1,OTHER", ["LR", "A=1", "OTHER"])],
)
def test_a_script_gets_the_variables_that_it_reads(options, exports):
    yours = {"LR": "1", "HOME": "/h", "OTHER": "x"}
    assert translated(options, "train ${LR:-2} $HOME $UNSET", yours).exports == exports


def test_each_line_that_is_not_acted_on_is_named():
    body = "##SBATCH -N9\n #SBATCH -N8\nmodule load cuda\n#SBATCH -N7"
    job = translated("-N2 -o out.%j --exclusive -A lab", body)
    assert job.flags.nodes == 2
    assert [text.split(" is ")[0][:25] for text in job.warnings] == [
        *("j, line 2: --output=out.%", "j, line 2: --exclusive", "j, line 2: --account=lab"),
        *("j, line 4 does not begin ", "j, line 6 comes after the", "j has no srun, so it runs"),
        "j, line 5: few images hav",
    ]


@pytest.mark.parametrize(
    "options",
    [
        *("--node=2", "--nodes=$N", "-N 2 -G 3", "--time=2h", "--mem=lots", "-J 'open", "hetjob"),
        *("-d singleton", "-d afterok:1?afterok:2", "--begin=now+1hour", "--array=x", "nodes=2"),
        *("-N1 -n9 --ntasks-per-node=8", "--signal=NONE@5", "-N2\nmpirun ./solver"),
    ],
)
def test_what_would_give_a_wrong_result_is_refused_by_its_line(options):
    with pytest.raises((CommandError, BadField), match=r"j, line [23]"):
        translated(options)


@pytest.mark.parametrize(
    ("options", "counts", "gpus"),
    [
        ("", {0: 2, 1: 2, 2: 2}, 0),
        ("--ntasks-per-node 1 --gres=gpu:4", {0: 1, 1: 1, 2: 1}, 0),
        ("-N1 -n1 -w b", {1: 1}, 0),
        ("-ul -n 3 -N 2 -x a --gpus-per-task=2", {1: 2, 2: 1}, 2),
        ("-n1 --gres=gpu:1", {0: 1}, 1),
    ],
)
def test_a_steps_tasks(options, counts, gpus):
    listed, command = split([*options.split(), "python", "-n", "9"])
    assert command == ["python", "-n", "9"]
    assert lay_out(dict(listed), Allocation("abc", [2, 2, 2], 4, 0)) == (counts, gpus)


@pytest.fixture
def start(tmp_path):
    """Start each node of a script's job. It returns their processes."""

    def start_nodes(text):
        (file := tmp_path / "job.sh").write_bytes(text.encode())
        assert script.is_script(str(file))
        request = request_for(str(file), [], Flags(), Report(print, print))
        port, nodes = next(free_ports([])), []
        for rank in range(request.flags.nodes):
            for name, data in request.files.items():
                (path := tmp_path / str(rank) / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                path.chmod(0o755)
            env = {"MUSTER_JOB": "j", "MUSTER_ATTEMPT": "1", "MASTER_ADDR": "127.0.0.1"}
            env |= {"RANK": str(rank), "MASTER_PORT": str(port), "MUSTER_ARRAY_INDEX": "3"}
            env["CUDA_VISIBLE_DEVICES"] = f"{rank}a,{rank}b"
            env["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"
            command = ["sh", tmp_path / str(rank) / "start.sh"]
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
            nodes.append(subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **streams))
            stack.enter_context(nodes[-1])
            stack.callback(nodes[-1].terminate)
        return nodes

    with contextlib.ExitStack() as stack:
        yield start_nodes


def outcome(node):
    return node.stdout.read().splitlines(), node.wait(PATIENCE)


def test_steps_run_as_under_slurm(start):
    first, second = start(
        """\ufeff#!/bin/bash -l
#SBATCH -N 2 --ntasks-per-node=2 --gpus-per-task=1 --array=1-5:2
export FROM_SCRIPT=yes
echo $SLURM_NTASKS $SLURM_TASKS_PER_NODE $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT ${RANK-none}
srun sh -c 'echo $SLURM_PROCID $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $FROM_SCRIPT' | sort
echo 'exit $((SLURM_PROCID + 1))' | srun sh; echo $?
srun -K sh -c '[ $SLURM_PROCID = 3 ] && exit 5; sleep 600'; echo $?
share='touch on.$CUDA_VISIBLE_DEVICES; until [ -e on.1a ]; do sleep 0.02; done'
for i in 1 2 3; do srun -n1 --exact sh -c "$share" & done; wait; echo on.*
""".replace("\n", "\r\n")
    )
    tasks = [f"{n} j-worker-{n // 2} {n // 2}{'ab'[n % 2]} yes" for n in range(4)]
    assert outcome(first) == (["4 2(x2) 3/3 none", *tasks, "4", "5", "on.0a on.0b on.1a"], 0)
    assert outcome(second) == ([], 0)


@pytest.mark.parametrize("line", ["srun --multi-prog a.conf", "srun -N2 true", "sbatch next.sh"])
def test_what_cannot_be_done_fails_the_job_though_the_script_would_go_on(start, line):
    (node,) = start(f"#SBATCH -n 1\n{line}\necho went on\n")
    assert outcome(node) == ([], 1)


@pytest.mark.parametrize(
    ("option", "sent", "lines", "code"),
    [
        ("USR1@9", signal.SIGUSR1, ["task", "end"], 0),
        ("TERM@9", signal.SIGXCPU, ["task", "end"], 0),
        ("B:USR1@9", signal.SIGUSR1, ["script", "task", "end"], 0),
        ("USR1@9", signal.SIGTERM, ["task"], 143),
    ],
)
def test_who_gets_a_signal(start, option, sent, lines, code):
    (node,) = start(f"""#SBATCH -t 5 --signal={option}
        trap 'echo script; kill -USR1 $!; wait' USR1
        srun sh -c 'trap "echo task; exit" USR1 TERM; echo up; while :; do sleep 0.02; done' &
        wait; echo end
    """)
    assert node.stdout.readline() == "up\n"
    node.send_signal(sent)
    assert outcome(node) == (lines, code)
