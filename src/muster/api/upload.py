"""The object that ties what `muster run` has sent to the jobs that use it.

Jobs own an Upload, and the Upload owns the Secrets that hold a folder or secret values. So one more
job can share those Secrets with no right to patch them, which would be a right to read them.
"""

from collections.abc import Iterable

from muster.api.k8s.meta import Column, Json, Meta, Object, OwnerReference

PREFIX = "muster-upload-"  # of every Upload's name, and so of its Secrets' names
GATE = "muster.local/upload"  # keeps a job from being admitted until its Secrets exist


class Upload(Object):
    API_VERSION = "muster.local/v1"
    KIND = "Upload"
    PLURAL = "uploads"
    VERSIONS = ("v1",)
    COLUMNS = (
        Column("First owner", ".metadata.ownerReferences[0].name"),
        Column("Age", ".metadata.creationTimestamp", "date"),
    )


def manifest(name: str, owners: Iterable[OwnerReference]) -> Json:
    metadata = Meta(name, owner_references=tuple(owners))
    return {"apiVersion": Upload.API_VERSION, "kind": Upload.KIND, "metadata": metadata}
