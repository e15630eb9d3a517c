"""Mounts behave alike whether the kernel makes them or the tracer does."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from muster.local.node import sandbox
from muster.local.node.mount_points import MountPoints
from muster.local.node.sandbox import Mount

PYTHON = f"{sys.executable} -IS -c"
THREADS = """
import concurrent.futures as c, os, signal
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(0, 0.01, 0.01)
def work(n):
    with open(f'rw/{n}', 'w') as file: file.write(str(n))
    return int(open(f'rw/{n}').read())
print(list(c.ThreadPoolExecutor(8).map(work, range(200))) == list(range(200))); signal.alarm(0)
"""
SOCKET = """
import os, socket
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind('rw/socket'); server.listen(); client.connect(server.getsockname())
socket.socket(socket.AF_UNIX).connect('rw/socket'); print(*os.listdir('rw'))
"""
PRIVATE = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print(open('ro/note').read())"
CASES = {
    "links": ("ln -s $PWD/ro/note rw/l; ln -s rw/l l; cat l; readlink rw/l", "noted TOP/ro/note"),
    "a loop of links": ("ln -s l rw/l; cat rw/l 2>&1 | grep -o 'Too many'", "Too many"),
    "up and out": ("cd ro/inner; /bin/pwd; cd -P ..; cat ../ro/note", "TOP/ro/inner noted"),
    "a walk": ("find ro | sort; ls -d ro/note/ 2>/dev/null", "ro ro/inner ro/note ro/run"),
    "a tree": ("mkdir -p rw/a/b; cp -a ro rw/a; tar c rw | tar t | wc -l; rm -r rw/a; ls rw", "7"),
    "a script": ("ro/run 'a b' c; PATH=$PWD/ro:$PATH run", "ro/run:a b:2 TOP/ro/run::0"),
    "an interpreter": (
        'cp /bin/sh rw/sh; printf "#!$PWD/rw/sh -e\\necho ran" >s; chmod +x s; ./s',
        "ran",
    ),
    "read-only": (
        "cd ro; for c in 'touch new' 'tee note' 'rm note' 'mkdir d' 'chmod 0 note' 'mv note n';"
        " do $c 2>&1 | grep -c Read-only; done; mkdir -p inner; test -w note || cat note",
        "1 1 1 1 1 1 noted",
    ),
    "no way round read-only": ("ln ro/note rw/l 2>/dev/null || echo refused", "refused"),
    "the source is still itself": ("cat ro/note; cd ../ro; >new; ls new", "noted new"),
    "the point stays": ("touch rw/a; rm -r rw 2>&1 | grep -o busy; ls -d rw; ls rw", "busy rw"),
    "across mounts": ("echo a >rw/a; mv rw/a a; mv a ro/inner; cat ro/inner/a", "a"),
    "its own files": ("echo a | cat /dev/stdin; cd rw; echo b >b; cat /proc/self/cwd/b", "a b"),
    "a fifo": ("mkfifo rw/f; cat rw/f & echo through >rw/f; wait", "through"),
    "signals": (
        "yes | head -1; sh -c 'kill -STOP $$; echo on' & "
        "while kill -CONT $! 2>/dev/null; do sleep 0.01; done",
        "y on",
    ),
    "variables": ("uname -n; echo ${LC_CTYPE-unset}", "pod unset"),
    "threads": (f'{PYTHON} "{THREADS}"', "True"),
    "a process that hides its memory": (f'{PYTHON} "{PRIVATE}"', "noted"),
    "a socket": (f'{PYTHON} "{SOCKET}"', "socket"),
}


def without_roots_powers(chosen: sandbox.Sandbox):
    """The tracer gets no capability, like a user on Ubuntu. bwrap expects root to have them all."""
    if isinstance(chosen, sandbox.Tracer):
        return lambda: ctypes.CDLL(None).prctl(28, 1)  # PR_SET_SECUREBITS, SECBIT_NOROOT
    return None


@pytest.mark.parametrize(("script", "output"), CASES.values(), ids=CASES)
def test_a_mount_is_a_mount(either_sandbox, tmp_path: Path, script, output):
    top, fixed, scratch = tmp_path / "top", tmp_path / "ro", tmp_path / ("long" * 30)
    for source in (fixed, scratch, tmp_path / "inner"):
        source.mkdir()
    (fixed / "note").write_text("noted\n")
    (fixed / "run").write_text('#!/bin/sh\necho "$0:$1:$#"\n')
    (fixed / "run").chmod(0o755)
    mounts = [
        Mount(tmp_path / "inner", top / "ro" / "inner", writable=True),
        Mount(fixed, top / "ro"),
        Mount(scratch, top / "rw", writable=True),
    ]
    points = MountPoints(tmp_path / "record")
    wrapper = either_sandbox.command("pod", points.arrange("", mounts, top, tmp_path), top)
    done = subprocess.run(
        [*wrapper, "--", "sh", "-c", script],
        env={"PATH": os.defpath},
        stdin=subprocess.DEVNULL,
        preexec_fn=without_roots_powers(either_sandbox),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.stdout.split(), done.stderr) == (output.replace("TOP", str(top)).split(), "")


UNPRIVILEGED = """
import os, pathlib, subprocess, sys
from muster.local.node import mount_points, sandbox

top = pathlib.Path(sys.argv[1])
chosen = sandbox.Tracer()
if sys.argv[2] == "Bubblewrap":
    chosen = sandbox.Bubblewrap(str(top / "bin" / "bwrap"))
    os.setuid(os.getuid() or 65534)
targets = [top / name for name in ("fixed/note", "fixed/deep/note", "shut/note")]
mounts = [sandbox.Mount(top / "note", target) for target in targets]
points, folder = mount_points.MountPoints(top / "own" / "record"), top / "fixed" / "work"
wrapper = chosen.command("pod", points.arrange("", mounts, folder, top / "own" / "files"), folder)
script = "cat $*; echo 1 >model; echo 2 >../deep/model; touch ../lost 2>/dev/null || echo refused"
subprocess.run([*wrapper, "--", "sh", "-c", script, "sh", *targets], cwd="/")
points.release("")
"""


def test_where_the_user_may_not_write_files_are_kept_or_refused(either_sandbox, programs: Path):
    with tempfile.TemporaryDirectory() as name:
        # The copies are for a user who cannot enter root's folders.
        (top := Path(name)).chmod(0o755)
        modes = {"bin": 0o755, "lib": 0o755, "own": 0o777, "fixed": 0o555, "shut": 0}
        for folder, mode in modes.items():
            (top / folder).mkdir()
            (top / folder).chmod(mode)
        shutil.copy(programs / "bwrap", top / "bin")
        for library in programs.parent.glob("lib/libcap.so.?"):
            shutil.copy(library, top / "lib")
        (top / "note").write_text("seen\n")
        done = subprocess.run(
            [sys.executable, "-c", UNPRIVILEGED, top, type(either_sandbox).__name__],
            preexec_fn=without_roots_powers(either_sandbox),
            capture_output=True,
        )
        assert (done.stdout, done.stderr) == (b"seen\n" * 3 + b"refused\n", b"")
        assert not any((top / "fixed").iterdir())
        files = top / "own" / "files" / top.relative_to("/")
        kept = {str(path.relative_to(files)) for path in files.rglob("*") if path.is_file()}
        assert kept == {"fixed/work/model", "fixed/deep/model"}


def test_a_point_that_another_cluster_needs_is_left_for_later(tmp_path: Path):
    for name in ("ours", "theirs"):
        (tmp_path / name).mkdir()
    ours, theirs = (MountPoints(tmp_path / name / "record") for name in ("ours", "theirs"))
    for points in (ours, theirs):
        points.arrange("pod", [Mount(tmp_path, tmp_path / "a" / "b")], tmp_path, tmp_path)
    ours.release("pod")
    assert (tmp_path / "a" / "b").exists()
    theirs.release("pod")
    MountPoints(tmp_path / "ours" / "record").tidy()
    assert not (tmp_path / "a").exists()
