"""The labels, ports and Services of a training job's pods."""

import msgspec

from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Model
from muster.api.k8s.pod import Template
from muster.api.podspec.builder import PodSpecBuilder
from muster.integrations.kubeflow.spec import Role
from muster.integrations.managed.job import Dependent

JOB_NAME = "training.kubeflow.org/job-name"
OPERATOR = "training.kubeflow.org/operator-name"
REPLICA_TYPE = "training.kubeflow.org/replica-type"
REPLICA_INDEX = "training.kubeflow.org/replica-index"
JOB_ROLE = "training.kubeflow.org/job-role"


class Port(Model):
    container_port: int
    name: str = ""
    protocol: str = "TCP"


class _Container(Model):
    name: str = ""
    ports: tuple[Port, ...] | None = None
    env: tuple[Json, ...] | None = None
    volume_mounts: tuple[Json, ...] | None = None


class _Spec(Model):
    """The parts of a template that muster adds to, which therefore must be well formed."""

    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] | None = None
    volumes: tuple[Json, ...] | None = None
    dns_config: dict[str, list[object] | None] | None = None


def main_container(role: Role, field: str) -> _Container:
    where = f"spec.{field}.{role.title}.template"
    try:
        containers = msgspec.json.decode(role.template.spec, type=_Spec).containers
    except msgspec.ValidationError as error:
        raise BadField(f"{where} is malformed: {error}; correct that field") from None
    main = next((each for each in containers if each.name == role.container), None)
    if main is None:
        called = f" called {role.container!r}" if role.container else ""
        raise BadField(f"{where} has no container{called}; add one, or rename the main one")
    return main


def first_container(template: Template) -> str:
    try:
        return next((each.name for each in template.pod_spec().containers), "")
    except BadField:
        return ""  # `main_container` says what is wrong


def mount(builder: PodSpecBuilder, role: Role, volume: Json, path: str) -> None:
    builder.add("volumes", volume)
    builder.extend_one(
        role.container, "volumeMounts", [{"name": volume["name"], "mountPath": path}]
    )


def add_search_domain(builder: PodSpecBuilder, domain: str) -> None:
    """So that the job's pods are found by their bare host names."""
    dns = builder.spec.get("dnsConfig") or {}
    searches = [*(dns.get("searches") or ()), f"{domain}.cluster.local"]
    builder.spec["dnsConfig"] = dns | {"searches": searches}


def service(
    name: str, labels: dict[str, str], selector: dict[str, str], **spec: object
) -> Dependent:
    body = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "labels": labels},
        "spec": {"clusterIP": "None", "selector": selector, **spec},
    }
    return Dependent("services", body)


def service_ports(ports: tuple[Port, ...]) -> list[Json]:
    """Unlike a container's, a Service's ports must be distinct, and each must have a name."""
    distinct = {(port.container_port, port.protocol): port.name for port in ports}
    return [
        {"name": name or f"{protocol.lower()}-{number}", "port": number, "protocol": protocol}
        for (number, protocol), name in distinct.items()
    ]
