"""Making one log of two copies of it, so that no line that the history had is lost."""

from msgspec.structs import replace

from muster.api.logs.container_log import HISTORY_PER_RUN, SHORTEST_LINE, ContainerLog

GAP = b"[muster: some lines may be missing here]"
_STAMP = SHORTEST_LINE - 1  # a kubelet's timestamps have one width, so they sort as bytes


def merge_log(stored: ContainerLog | None, new: ContainerLog) -> ContainerLog:
    """A later copy may be shorter: the cluster keeps less than a history does."""
    if stored and not new.supersedes(stored):
        return stored
    if stored and len(new.text) < len(stored.text):
        new = replace(new, text=_continued(stored.text, new.text), cut=stored.cut)
    return new.last_bytes(HISTORY_PER_RUN)


def _continued(old: bytes, new: bytes) -> bytes:
    earlier, _, last = old.removesuffix(b"\n").rpartition(b"\n")
    lines = new.removesuffix(b"\n").split(b"\n") if new else []
    later = [line for line in lines if line[:_STAMP] > last[:_STAMP]]
    whole = next((line for line in lines if line.startswith(last)), last)  # it may have grown
    if later and later == lines:
        later.insert(0, later[0][:_STAMP] + GAP)
    if whole == last and not later:
        return old
    return b"\n".join(filter(None, (earlier, whole, *later))) + b"\n"
