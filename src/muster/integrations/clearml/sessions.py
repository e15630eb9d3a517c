"""How the client of `clearml-session` reaches its pod, as in the k8s glue's ports mode.

Each session has a number, which is a label of its pod. A Service with that label as its selector
forwards the gateway's port `basePort` + number to the pod's SSH server.
"""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Model
from muster.integrations.batch import job as batch
from muster.integrations.clearml.task import Task

SERIAL = "ai.allegro.agent.serial"  # the label by which the Services of ClearML's chart select
SSH_PORT = 10022
NO_GATEWAY = (
    "this session can be reached only at its pod's address; to reach it from outside the cluster,"
    " ask an admin to set clearml.sessions.gatewayAddress"
)
_TAG = "interactive"
_LAST_PORT = 65535


class SessionSettings(Model):
    gateway_address: str = ""  # if empty, no session gets a port
    base_port: Annotated[int, Meta(ge=0)] = 30000
    max_sessions: Annotated[int, Meta(ge=1)] = 20
    create_services: bool = True

    def check(self) -> None:
        if not re.fullmatch(
            r"[-A-Za-z0-9.]{0,253}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]+", self.gateway_address
        ):
            raise BadField(
                f"clearml.sessions.gatewayAddress is {self.gateway_address[:80]!r}; write a host"
                " name or an IP address, with no scheme or port"
            )
        if self.port(self.max_sessions) > _LAST_PORT:
            raise BadField(
                f"clearml.sessions: basePort + maxSessions is over {_LAST_PORT}; lower either"
            )

    def port(self, number: int) -> int:
        return self.base_port + number

    def free_number(self, open_jobs: Iterable[batch.Job]) -> int | None:
        taken = set(map(number_of, open_jobs))
        return next((n for n in range(1, self.max_sessions + 1) if n not in taken), None)

    def properties(self, number: int) -> dict[str, str]:
        """The task's user properties, which older clients go by."""
        return {
            "k8s-pod-number": str(number),
            "k8s-pod-port": str(self.port(number)),
            "k8s-gateway-address": self.gateway_address,
        }

    def runtime(self, number: int) -> dict[str, str]:
        """Newer clients prefer these. Without the mapping, the task would publish `SSH_PORT`."""
        return {
            "external_address": self.gateway_address,
            "external_tcp_port": str(self.port(number)),
            "_external_host_tcp_port_mapping": f"{self.port(number)}:{SSH_PORT}",
        }

    def service(self, job: batch.Job, number: int) -> Json:
        owner = msgspec.structs.replace(job.reference(), controller=True)
        return {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": job.metadata.name, "ownerReferences": [owner]},
            "spec": {
                "type": "NodePort",
                "selector": label(number)
                | {keys.CLEARML_TASK: job.metadata.labels[keys.CLEARML_TASK]},
                "ports": [{"name": "ssh", "port": SSH_PORT, "nodePort": self.port(number)}],
            },
        }


def is_session(task: Task) -> bool:
    return _TAG in task.system_tags


def label(number: int) -> dict[str, str]:
    return {SERIAL: f"pod-{number}"}


def number_of(job: batch.Job) -> int | None:
    """It is read from the pod template, which nobody can edit."""
    text = job.spec.template.metadata.labels.get(SERIAL, "")
    return int(text[4:]) if re.fullmatch("pod-[0-9]{1,5}", text) else None
