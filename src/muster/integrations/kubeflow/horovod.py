"""What an MPIJob's launcher says on its command line about running with fewer workers."""

import re

from muster.api.k8s.pod import Template

_ELASTIC = b"--host-discovery-script"
# The flag and its value are two words of a JSON list, or else in one line of shell.
_PROCESSES = re.compile(rb'[ "](?:-np|--num-proc)(?:", ?"|=| {1,9})([0-9]{1,6})(?![0-9])')


def discovers_hosts(launcher: Template) -> bool:
    return any(word in bytes(launcher.spec) for word in (_ELASTIC, b"discover_hosts.sh"))


def processes_to_start(launcher: Template) -> int | None:
    """`horovodrun` waits for this many slots before it begins, whatever its `--min-np`."""
    found = _ELASTIC in bytes(launcher.spec) and _PROCESSES.search(bytes(launcher.spec))
    return int(found[1]) if found else None
