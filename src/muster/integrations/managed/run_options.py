"""What a job's annotations add to its pods: variables, a grace period, and a signal's timer.

The timer runs in the container, so the controller needs no right to execute anything there, and the
signal comes on time even while the controller is down.
"""

from muster import keys
from muster.api.k8s.meta import Json, Meta
from muster.api.run_options import RunOptions
from muster.core.lifecycle.policy import JobPolicy, RolePolicy
from muster.integrations.managed import torchrun

JOB_VARIABLE, INDEX_VARIABLE = "MUSTER_JOB", "MUSTER_ARRAY_INDEX"

# Its arguments are the signal, its time, the seconds from then to the limit, and the command.
# `exec` gives the program the shell's process ID. A program that starts late needs a moment to
# install its handler, so it gets 30 seconds, or half of what is left.
_SCRIPT = """\
(
    pause=$(($2 - $(date +%s)))
    [ "$pause" -gt 0 ] || pause=$((pause + $3 > 60 ? 30 : (pause + $3) / 2))
    sleep "$pause" && kill -s "$1" $$
) >/dev/null 2>&1 &
shift 3
exec "$@"
""".replace("$", "$$")  # or Kubernetes would expand it


def variables(meta: Meta) -> dict[str, str]:
    index = meta.annotations.get(keys.ARRAY_INDEX)
    return {JOB_VARIABLE: meta.name} | ({INDEX_VARIABLE: index} if index else {})


def signalled_container(spec: Json, role: RolePolicy) -> Json | None:
    """The container of a role's program. A role that only serves the others has none."""
    named = (each for each in spec["containers"] if role.container in ("", each.get("name")))
    return None if role.serves else next(named, None)


def apply(pod: Json, options: RunOptions, policy: JobPolicy, role: RolePolicy) -> Json:
    spec = pod["spec"]
    if options.grace:
        spec = spec | {"terminationGracePeriodSeconds": options.grace}
    if (options.signal or options.grace) and (main := signalled_container(spec, role)):
        edited = main | {"env": [*torchrun.stop_variables(options), *(main.get("env") or ())]}
        if options.signal and policy.signal_at and main.get("command"):
            timer = [options.signal.name, str(policy.signal_at), str(options.signal.lead)]
            shell = ["/bin/sh", "-c", _SCRIPT, "muster-signal"]
            edited["command"] = [*shell, *timer, *main["command"]]
        spec = spec | {"containers": [edited if c is main else c for c in spec["containers"]]}
    return pod | {"spec": spec}
