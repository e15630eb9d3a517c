"""Packing files as a `.tar.gz`. The same files give the same bytes, so that jobs can share them."""

import gzip
import io
import os
import stat
import tarfile
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from muster.api.limits import MIB
from muster.cli.errors import CommandError
from muster.cli.submit.folder import walk
from muster.cli.submit.report import Report

MOST_PACKED = 16 * MIB  # etcd stores it, and has only 2 GiB by default
MOST_UNPACKED = 256 * MIB
MOST_FILES = 50_000


class _Full(Exception):
    pass


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > MOST_PACKED:
            raise _Full
        return super().write(data)


def pack_files(files: Mapping[str, bytes]) -> bytes:
    def entry(name: str, data: bytes) -> tuple[tarfile.TarInfo, IO[bytes]]:
        info = tarfile.TarInfo(name)
        info.size, info.mode = len(data), 0o755
        return info, io.BytesIO(data)

    try:
        return _pack(entry(name, data) for name, data in files.items())
    except _Full:
        raise CommandError(
            f"the job's input is over {MOST_PACKED // MIB} MiB when compressed; put it on a volume"
        ) from None


def pack_folder(text: str, report: Report) -> bytes:
    if not text or not os.path.isdir(text):  # noqa: PTH112, since Path takes "" for "."
        raise CommandError(f"--workdir is {text!r}, which is no folder; name one, such as .")
    folder, found, size = Path(text).resolve(), dict[Path, os.stat_result](), 0
    try:
        for path in walk(folder):
            status = path.lstat()
            if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                found[path], size = status, size + status.st_size * stat.S_ISREG(status.st_mode)
            if len(found) > MOST_FILES:
                raise _too_large(folder, found, f"{MOST_FILES:,} files")
        if size > MOST_UNPACKED:
            raise _too_large(folder, found, f"{MOST_UNPACKED // MIB} MiB")
        packed = _pack(_entry(folder, path, status) for path, status in found.items())
    except _Full:
        raise _too_large(folder, found, f"{MOST_PACKED // MIB} MiB when compressed") from None
    except OSError as error:
        raise CommandError(
            f"--workdir: cannot read {error.filename or folder}: {error.strerror or error}; mend"
            " that, or list it in .gitignore"
        ) from None
    links = (path for path, status in found.items() if stat.S_ISLNK(status.st_mode))
    if outward := [str(link.relative_to(folder)) for link in links if _leaves(link, folder)]:
        report.warn(f"these are sent as links, and lead out of the copy: {', '.join(outward[:5])}")
    return packed


def _pack(entries: Iterable[tuple[tarfile.TarInfo, IO[bytes]]]) -> bytes:
    packed = _Bounded()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for info, content in entries:
            with content:
                archive.addfile(info, content)
    return packed.getvalue()


def _entry(folder: Path, path: Path, status: os.stat_result) -> tuple[tarfile.TarInfo, IO[bytes]]:
    """It names no owner, so it belongs to whichever user the job runs as."""
    info = tarfile.TarInfo(path.relative_to(folder).as_posix())
    info.mode, info.mtime = status.st_mode & 0o777, int(status.st_mtime)
    if stat.S_ISREG(status.st_mode):
        info.size = status.st_size
        return info, path.open("rb")
    if stat.S_ISLNK(status.st_mode):
        info.type, info.linkname = tarfile.SYMTYPE, str(path.readlink())
    else:
        info.type = tarfile.DIRTYPE
    return info, io.BytesIO()


def _leaves(link: Path, folder: Path) -> bool:
    target = link.readlink()
    return target.is_absolute() or not Path(os.path.realpath(link)).is_relative_to(folder)


def _too_large(folder: Path, found: Mapping[Path, os.stat_result], limit: str) -> CommandError:
    files = Counter({path.relative_to(folder): status.st_size for path, status in found.items()})
    largest = ", ".join(f"{path} ({size / MIB:.1f} MiB)" for path, size in files.most_common(5))
    [(top, count)] = Counter(path.parts[0] for path in files).most_common(1)
    crowded = f", and {count:,} files are in {top}/" if count > 1000 else ""
    return CommandError(
        f"--workdir: {folder} has over {limit}, which is the limit. The largest are {largest}"
        f"{crowded}. List what the job does not need in .gitignore, and put data on a --volume."
    )
