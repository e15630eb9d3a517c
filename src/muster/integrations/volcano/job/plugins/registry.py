"""The plugins that muster knows, and loading those that a job asks for."""

from collections.abc import Mapping, Sequence

from muster.api.errors import BadField
from muster.integrations.volcano.job.plugins import (
    env,
    flags,
    mpi,
    pytorch,
    ray,
    ssh,
    svc,
    tensorflow,
)
from muster.integrations.volcano.job.plugins.plugin import Plugin
from muster.integrations.volcano.job.tasks import Tasks

Asked = Mapping[str, Sequence[str]]
# In the order in which they are applied: an init container that one adds is seen by the rest.
_PLUGINS: dict[str, type[Plugin]] = {
    "pytorch": pytorch.PyTorch,
    "tensorflow": tensorflow.TensorFlow,
    "mpi": mpi.Mpi,
    "ray": ray.Ray,
    "env": env.Env,
    "svc": svc.Svc,
    "ssh": ssh.Ssh,
}


def names(asked: Asked) -> list[str]:
    """The plugins that a job asks for and those that they need, in the order of applying them."""
    needed = {other for name in asked.keys() & _PLUGINS for other in _PLUGINS[name].NEEDS}
    return [name for name in _PLUGINS if name in asked or name in needed]


def load(asked: Asked) -> list[Plugin]:
    if unknown := sorted(asked.keys() - _PLUGINS):
        raise BadField(
            f"spec.plugins has {unknown[0][:40]!r}, which muster does not know; remove it, or"
            f" choose from {', '.join(sorted(_PLUGINS))}"
        )
    return [flags.parse(_PLUGINS[name], name, asked.get(name, ()))[0] for name in names(asked)]


def idle(tasks: Tasks) -> list[str]:
    asked = tasks.spec.plugins
    reasons = zip(names(asked), (each.idle_because(tasks) for each in load(asked)), strict=True)
    return [f"spec.plugins.{name} ({reason})" for name, reason in reasons if reason]


def unknown_flags(asked: Asked) -> list[str]:
    return [
        f"spec.plugins.{name}[{index}]"
        for name in names(asked)
        for index in flags.parse(_PLUGINS[name], name, asked.get(name, ()))[1]
    ]
