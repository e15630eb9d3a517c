# Process 1 of a task's pod. Its arguments are the agent's.
#
# The setup scripts run in this shell, so that the task gets what they export. They expect what
# ClearML's k8s glue gives them: apt's lists, a pip that installs anywhere, and LOCAL_PYTHON.
trap 'exit 143' TERM
agent_arguments=("$@")
# The task is to see the image's packages, and not install its own PyTorch over again.
export CLEARML_AGENT__AGENT__PACKAGE_MANAGER__SYSTEM_SITE_PACKAGES=${CLEARML_AGENT_FORCE_SYSTEM_SITE_PACKAGES:-true}
# An agent refuses to start if a killed one left its name in a /tmp that the pods share.
export CLEARML_WORKER_ID=${CLEARML_WORKER_ID/muster/muster-${HOSTNAME##*-}}
export DEBIAN_FRONTEND=noninteractive
# These lift PEP 668 for any user, and change no file.
export PIP_BREAK_SYSTEM_PACKAGES=1 UV_BREAK_SYSTEM_PACKAGES=1

# A user that the image does not know has no home, and no name for Python's getpass.
mkdir -p "${HOME:-/}" 2>/dev/null
[ -w "${HOME:-}" ] || export HOME=$(mktemp -d)
id -un >/dev/null 2>&1 || export USER=${USER:-clearml}

may_install() { [ -z "$CLEARML_AGENT_SKIP_CONTAINER_APT" ] && [ "$(id -u)" = 0 ]; }
has_program() { command -v "$1" >/dev/null; }
has_module() {
  "$1" -c "import importlib.util as i, sys; sys.exit(not i.find_spec('$2'))" 2>/dev/null
}

install_package() {
  local manager
  may_install || return
  for manager in apt-get dnf microdnf yum; do
    has_program $manager && $manager install -y "$1" && return
  done
}

# The one that has the agent, or else the newest that has pip, as under the glue.
find_python() {
  local name
  has_module python3 clearml_agent && command -v python3 && return
  for name in python3.{30..5} python3; do
    has_module $name pip && command -v $name && return
  done
}

install_agent() {
  local python=$LOCAL_PYTHON version=$K8S_GLUE_POD_AGENT_INSTALL_ARGS
  [ -z "$CLEARML_AGENT_NO_UPDATE" ] || return
  [ -z "$version" ] && has_module "$python" clearml_agent && return
  if ! has_module "$python" pip; then
    python=$(find_python) || { install_package python3-pip; python=$(find_python); } || return
    LOCAL_PYTHON=$python
  fi
  # Pip turns to the user's own folder by itself, except in a virtual environment.
  if "$python" -c 'import os, site, sys; sys.exit(site.ENABLE_USER_SITE or os.access(sys.prefix, os.W_OK))'; then
    export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$HOME/.clearml-agent
    "$python" -m pip install -q --target "$HOME/.clearml-agent" clearml-agent$version
  else
    "$python" -m pip install -q clearml-agent$version
  fi
}

# One unreachable source makes the update fail, and the others still serve.
may_install && has_program apt-get && apt-get update -q
has_program git || install_package git ||
  echo "muster: git is missing, so a task that has a repository will fail; add it to the image" >&2
[ -n "$LOCAL_PYTHON" ] || LOCAL_PYTHON=$(find_python) || {
  install_package python3-pip
  LOCAL_PYTHON=$(find_python) || LOCAL_PYTHON=python3
}
export LOCAL_PYTHON
install_agent

images_config=$(cat ~/clearml.conf 2>/dev/null)
admins_config=$CLEARML_CONFIG_FILE
[ -z "$MUSTER_ADMINS_SCRIPT" ] || . "$MUSTER_ADMINS_SCRIPT"
eval "$MUSTER_SETUP_SCRIPT"
set +eu

# A setup script may be what lets pip work, as by naming an index.
has_module "$LOCAL_PYTHON" clearml_agent || install_agent
if ! has_module "$LOCAL_PYTHON" clearml_agent; then
  echo "muster: $LOCAL_PYTHON has no clearml-agent, and it could not be installed." \
    "Use an image that has it, or that has Python and pip and can reach a package index" >&2
  exit 127
fi

# The glue appends the admin's settings to ~/clearml.conf, and setup scripts append theirs after.
if [ -n "$admins_config" ] && [ "$CLEARML_CONFIG_FILE" = "$admins_config" ] && [ -s ~/clearml.conf ]; then
  whole=$(cat ~/clearml.conf)
  CLEARML_CONFIG_FILE=$(mktemp)
  trap 'rm -f "$CLEARML_CONFIG_FILE"' EXIT
  printf '%s\n' "$images_config" "$(cat "$admins_config")" "${whole#"$images_config"}" >"$CLEARML_CONFIG_FILE"
fi

set -m # the agent and all that it starts form one process group
"$LOCAL_PYTHON" -m clearml_agent "${agent_arguments[@]}" &
agent=$!
set +m

# On SIGTERM the agent would report that the user aborted the task, over whatever the user really
# did. So it gets no say; the task's own processes get their grace period.
stop() {
  kill -KILL "$agent"
  kill -TERM -- "-$agent"
  while kill -0 -- "-$agent"; do sleep 0.1; done
  exit 143
} 2>/dev/null
trap stop TERM
wait "$agent"
