"""The start script, on images made of stand-ins for apt, Python and the agent."""

import shutil
import subprocess
from importlib.resources import files

import pytest

START = files("muster.integrations.clearml").joinpath("start.sh").read_text()
# Each notes how it was called. A file in $IMAGE stands for what is installed.
PYTHON = """
name=${0##*/}
case "$*" in
  *"find_spec('pip')"*) [ -e $IMAGE/$name-pip ] ;;
  *find_spec*) [ -e $IMAGE/$name-agent ] ;;
  -c*) [ -e $IMAGE/read-only-venv ] ;;
  "-m pip"*) echo "$name $*"
    [ $PIP_BREAK_SYSTEM_PACKAGES -a -z "$OFFLINE" ] && : >$IMAGE/$name-agent ;;
  *) echo "$name runs the agent"; [ -z "$CLEARML_CONFIG_FILE" ] || cat $CLEARML_CONFIG_FILE ;;
esac
"""
APT = """
echo "apt-get $* ($DEBIAN_FRONTEND)"
[ $1 != update ] || exit 100  # as when one source of several is unreachable
[ $3 != python3-pip ] || { cp $IMAGE/../python $IMAGE/python3; : >$IMAGE/python3-pip; }
"""
UPDATE, GIT, PIP = (
    f"apt-get {words} (noninteractive)"
    for words in ("update -q", "install -y git", "install -y python3-pip")
)
INSTALL, RUN = "python3 -m pip install -q clearml-agent", "python3 runs the agent"
READY = "git python3 python3-pip"


def start(folder, image, user=0, **env):
    """`image` names its programs and files. Returns the exit code and the lines of output."""
    programs = folder / "bin"
    programs.mkdir()
    scripts = {"../python": PYTHON, "apt-get": APT, "id": f'[ "$1" = -u ] && echo {user}'}
    for name, text in (scripts | dict.fromkeys(image.split(), PYTHON)).items():
        (programs / name).write_text(f"#!/bin/sh\n{text}")
        (programs / name).chmod(0o755)
    for name in ("cat", "cp", "mkdir", "mktemp", "rm"):
        (programs / name).symlink_to(shutil.which(name))
    env = {"PATH": programs, "IMAGE": programs, "HOME": folder, "TMPDIR": folder} | env
    command = ["/bin/bash", "-c", START]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.returncode, done.stdout.decode().replace(str(folder), "~").splitlines()


@pytest.mark.parametrize(
    ("image", "env", "lines"),
    [
        ("", {}, [UPDATE, GIT, PIP, INSTALL, RUN]),
        ("git python3", {}, [UPDATE, PIP, INSTALL, RUN]),
        ("git python3 python3-agent python3.12 python3.12-pip", {}, [UPDATE, RUN]),
        (
            f"{READY} python3.9 python3.9-pip python3.12 python3.12-pip python3.13",
            {"MUSTER_SETUP_SCRIPT": "/bin/sh -c 'echo $LOCAL_PYTHON'"},
            [
                UPDATE,
                "python3.12 -m pip install -q clearml-agent",
                "~/bin/python3.12",
                "python3.12 runs the agent",
            ],
        ),
        (f"{READY} own", {"LOCAL_PYTHON": "own"}, [UPDATE, INSTALL, RUN]),
        (READY, {"CLEARML_AGENT_SKIP_CONTAINER_APT": "1"}, [INSTALL, RUN]),
        (
            f"{READY} python3-agent",
            {"K8S_GLUE_POD_AGENT_INSTALL_ARGS": "==1.9.3 --pre"},
            [UPDATE, f"{INSTALL}==1.9.3 --pre", RUN],
        ),
        (
            READY,
            {"OFFLINE": "1", "MUSTER_SETUP_SCRIPT": "set -eu; unset OFFLINE"},
            [UPDATE, INSTALL, INSTALL, RUN],
        ),
    ],
)
def test_what_the_image_lacks_is_installed(tmp_path, image, env, lines):
    assert start(tmp_path, image, **env) == (0, lines)


def test_a_user_that_the_image_does_not_know_gets_a_home_and_a_name(tmp_path):
    script = "[ -w $HOME ] && echo $USER"
    env = {"HOME": "/dev/null/none", "MUSTER_SETUP_SCRIPT": script}

    code, (install, *rest) = start(tmp_path, f"{READY} read-only-venv", 1000, **env)

    assert (code, rest) == (0, ["clearml", RUN])
    assert install.startswith("python3 -m pip install -q --target ~/tmp.")


def test_an_image_that_cannot_get_the_agent_is_told_what_it_needs(tmp_path):
    code, (git, agent) = start(tmp_path, "", 1000)
    assert code == 127
    assert "git is missing" in git
    assert "has no clearml-agent" in agent


def test_the_admins_script_and_settings_come_before_the_tasks(tmp_path):
    (tmp_path / "clearml.conf").write_text("image's\n")
    (admins := tmp_path / "admin.conf").write_text("admin's")
    (script := tmp_path / "setup.sh").write_text("WHOSE=task")
    setup = """echo "$WHOSE's" >> ~/clearml.conf"""
    env = {"CLEARML_CONFIG_FILE": admins, "MUSTER_ADMINS_SCRIPT": script}

    _, lines = start(tmp_path, f"{READY} python3-agent", MUSTER_SETUP_SCRIPT=setup, **env)

    assert list(filter(None, lines)) == [UPDATE, RUN, "image's", "admin's", "task's"]
