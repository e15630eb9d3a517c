# Process 1 of a task's pod. Its arguments are the agent's.
set -u
trap 'exit 143' TERM
python=${LOCAL_PYTHON:-python3}
# The task is to see the image's packages, and not install its own PyTorch over again.
export CLEARML_AGENT__AGENT__PACKAGE_MANAGER__SYSTEM_SITE_PACKAGES=${CLEARML_AGENT_FORCE_SYSTEM_SITE_PACKAGES:-true}
# An agent refuses to start if a killed one left its name in a /tmp that the pods share.
export CLEARML_WORKER_ID=${CLEARML_WORKER_ID/muster/muster-${HOSTNAME##*-}}

system_package() {
  [ -z "${CLEARML_AGENT_SKIP_CONTAINER_APT:-}" ] || return 0
  { apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy "$1"; } || dnf install -qy "$1"
}

command -v git >/dev/null || system_package git
if [ -z "${CLEARML_AGENT_NO_UPDATE:-}" ] && ! "$python" -c 'import clearml_agent' 2>/dev/null; then
  "$python" -m pip --version >/dev/null 2>&1 || system_package python3-pip
  PIP_BREAK_SYSTEM_PACKAGES=1 "$python" -m pip install -q clearml-agent || exit
fi

agent_arguments=("$@")
set +u
eval "$MUSTER_SETUP_SCRIPT"
set +e

set -m # the agent and all that it starts form one process group
"${LOCAL_PYTHON:-$python}" -m clearml_agent "${agent_arguments[@]}" &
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
