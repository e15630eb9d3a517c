"""Adding variables, volumes and ports to a pod spec."""

from collections.abc import Iterable, Mapping

from muster.api.k8s.meta import Json

MAIN = ("containers",)  # for `kinds`: the lists of containers that an edit applies to
ALL = ("containers", "initContainers")


class PodSpecBuilder:
    """Edits a pod spec by copying what it changes, so all the pods of a role can start from one."""

    def __init__(self, spec: Json) -> None:
        self.spec = dict(spec)

    def default(self, name: str, value: str) -> None:
        if value and not self.spec.get(name):
            self.spec[name] = value

    def add(self, name: str, item: Json) -> None:
        """Append to one of the spec's lists, unless that has an item of the same name."""
        items = self.spec.get(name) or []
        if all(other.get("name") != item["name"] for other in items):
            self.spec[name] = [*items, item]

    def set_env(self, values: Mapping[str, object], kinds: Iterable[str]) -> None:
        self.extend("env", variables(values), kinds)

    def default_env(self, values: Mapping[str, object], kinds: Iterable[str]) -> None:
        """Like `set_env`, but a container's own variable of the same name wins."""
        for kind in filter(self.spec.get, kinds):
            self.spec[kind] = [
                each | {"env": [*variables(values), *(each.get("env") or ())]}
                for each in self.spec[kind]
            ]

    def default_one(self, container: str, name: str, value: str) -> None:
        """Set the field `name` in one container, unless that has it."""
        self.spec["containers"] = [
            {name: value} | each if each.get("name") == container else each
            for each in self.spec["containers"]
        ]

    def mount(self, volume: Json, mount: Json, kinds: Iterable[str]) -> None:
        self.add("volumes", volume)
        self.extend("volumeMounts", [{"name": volume["name"], **mount}], kinds)

    def open_port(self, name: str, number: int, kinds: Iterable[str]) -> None:
        def opened(container: Json) -> Json:
            ports = container.get("ports") or []
            if any(port.get("containerPort") == number for port in ports):
                return container
            return container | {"ports": [*ports, {"name": name, "containerPort": number}]}

        for kind in filter(self.spec.get, kinds):
            self.spec[kind] = list(map(opened, self.spec[kind]))

    def extend(self, name: str, items: list[Json], kinds: Iterable[str]) -> None:
        """Append to the list `name` in every container of these kinds."""
        for kind in filter(self.spec.get, kinds):
            self.spec[kind] = [_extended(each, name, items) for each in self.spec[kind]]

    def extend_one(self, container: str, name: str, items: Iterable[object]) -> None:
        """Append to the list `name` in one container."""
        self.spec["containers"] = [
            _extended(each, name, items) if each.get("name") == container else each
            for each in self.spec["containers"]
        ]


def variables(values: Mapping[str, object]) -> list[Json]:
    """Entries for a container's `env`. A variable whose value is None is left out."""
    return [{"name": k, "value": str(v)} for k, v in values.items() if v is not None]


def _extended(container: Json, name: str, items: Iterable[object]) -> Json:
    return container | {name: [*(container.get(name) or ()), *items]}
