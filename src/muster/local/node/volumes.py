"""A pod's volumes, as folders on this machine. Their files follow what they are made from."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from muster.kube.resource import Json
from muster.local.node import downward
from muster.local.node.admission import CLAIM, kind_of
from muster.local.node.environment import expand
from muster.local.node.pod import Pod, PodRejected, VolumeMount
from muster.local.node.sandbox import Mount
from muster.local.node.sources import CONFIG_MAP, SECRET, Sources

_KINDS = {"configMap": CONFIG_MAP, "secret": SECRET}


class File(NamedTuple):
    path: str
    data: bytes
    mode: int


def references(pod: Pod) -> Iterator[tuple[str, str]]:
    for volume in pod.spec.volumes:
        yield from ((_KINDS[k], p.get("name", "")) for k, p in _parts(volume) if k in _KINDS)


def audiences(pod: Pod) -> Iterator[str]:
    for volume in pod.spec.volumes:
        yield from (p.get("audience", "") for k, p in _parts(volume) if k == "serviceAccountToken")


def files(pod: Pod, volume: Json, sources: Sources, capacity: Mapping[str, str]) -> Iterator[File]:
    """What is projected into a volume. Raises `Missing`."""
    mode = volume[kind_of(volume)].get("defaultMode", 0o644)
    for kind, part in _parts(volume):
        if kind == "serviceAccountToken":
            yield File(part["path"], sources.tokens[part.get("audience", "")].encode(), mode)
        elif kind != "downwardAPI" and not part.get("items"):
            whole = sources.whole(_KINDS[kind], part)
            yield from (File(key, data, mode) for key, data in whole.items())
        for item in part.get("items", ()):
            if "fieldRef" in item:
                data: bytes | None = downward.field(pod, item["fieldRef"]["fieldPath"]).encode()
            elif "resourceFieldRef" in item:
                data = downward.resource(pod, item["resourceFieldRef"], capacity).encode()
            else:
                data = sources.entry(_KINDS[kind], part, item["key"])
            if data is not None:
                yield File(item["path"], data, item.get("mode", mode))


def create(pod: Pod, folder: Path) -> None:
    for volume in pod.spec.volumes:
        if kind_of(volume) == "hostPath":
            _check_host_path(volume)
        else:
            (folder / volume["name"]).mkdir(parents=True, exist_ok=True)


def contents(pod: Pod, sources: Sources, capacity: Mapping[str, str]) -> dict[Path, File]:
    """The files of all volumes. If two projections share a path, the later wins.

    Raises `Missing`.
    """
    return {
        Path(volume["name"], file.path): file
        for volume in pod.spec.volumes
        for file in files(pod, volume, sources, capacity)
    }


def update(folder: Path, old: Mapping[Path, File], new: Mapping[Path, File]) -> None:
    """Each file changes in one step, so that the pod never reads half of it."""
    for path in old.keys() - new.keys():
        (folder / path).unlink(missing_ok=True)
    draft = folder / ".draft"  # no volume's name starts with a dot
    for path, file in new.items():
        if file != old.get(path):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            draft.write_bytes(file.data)
            draft.chmod(file.mode)
            draft.replace(folder / path)


def locate(pod: Pod, folder: Path, mount: VolumeMount, variables: Mapping[str, str]) -> Mount:
    """`folder` is the volume's. A subPath that is absent becomes a folder, as on a real node."""
    volume = next(volume for volume in pod.spec.volumes if volume["name"] == mount.name)
    kind = kind_of(volume)
    part = PurePosixPath(mount.sub_path or expand(mount.sub_path_expr, variables))
    if part.is_absolute() or ".." in part.parts:
        raise PodRejected(
            "InvalidSubPath", f"the subPath {part} leads out of volume {mount.name!r}"
        )
    source = (Path("/", volume[kind]["path"]) if kind == "hostPath" else folder) / part
    if not source.exists():
        source.mkdir(parents=True)
    read_only = mount.read_only or volume[kind].get("readOnly")
    writable = kind in ("emptyDir", "hostPath", CLAIM) and not read_only
    return Mount(source, Path("/", mount.mount_path), writable)


def _parts(volume: Json) -> Iterator[tuple[str, Json]]:
    """The sources of a volume's files, in the form of a projected volume's sources."""
    kind = kind_of(volume)
    if kind == "projected":
        yield from (part for source in volume[kind].get("sources") or () for part in source.items())
    elif kind == "secret":
        yield kind, {"name": volume[kind].get("secretName", ""), **volume[kind]}
    elif kind in ("configMap", "downwardAPI"):
        yield kind, volume[kind]


def _check_host_path(volume: Json) -> None:
    path, kind = Path("/", volume["hostPath"]["path"]), volume["hostPath"].get("type", "")
    if kind == "DirectoryOrCreate" and not path.exists():
        path.mkdir(parents=True, exist_ok=True)
    elif kind == "FileOrCreate" and not path.exists():
        path.touch()
    kind = kind.removesuffix("OrCreate")
    if not {"Directory": path.is_dir, "File": path.is_file}.get(kind, path.exists)():
        raise PodRejected(
            "HostPathMissing",
            f"volume {volume['name']!r} needs the {kind.lower() or 'path'} {path} on this "
            "machine. Create it, or give the hostPath the type DirectoryOrCreate.",
        )
