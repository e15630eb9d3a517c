"""A CustomResourceDefinition as a cluster has it, whoever installed it."""

from msgspec import field

from muster.api.k8s.meta import Model, Object

MANAGED_BY = {"app.kubernetes.io/managed-by": "muster"}
# Another's CRD may be applied over muster's, for a kind that muster can either run or queue. That
# keeps the labels and the category, and replaces the versions. So muster's CRD of such a kind has
# two marks in its versions: a version of this name, which discovery shows, and a default for this
# field, which admission policies can see in every object.
OWN_VERSION, RUN_BY = "muster", "runBy"


class _Version(Model):
    name: str
    served: bool = False
    storage: bool = False


class _Names(Model):
    kind: str = ""
    categories: tuple[str, ...] = ()


class _Conversion(Model):
    strategy: str = "None"


class _DefinitionSpec(Model):
    group: str = ""
    names: _Names = field(default_factory=_Names)
    versions: tuple[_Version, ...] = ()
    conversion: _Conversion = field(default_factory=_Conversion)


class _DefinitionStatus(Model):
    stored_versions: tuple[str, ...] | None = None


class Definition(Object):
    API_VERSION = "apiextensions.k8s.io/v1"
    KIND = "CustomResourceDefinition"
    PLURAL = "customresourcedefinitions"
    NAMESPACED = False

    spec: _DefinitionSpec = field(default_factory=_DefinitionSpec)
    status: _DefinitionStatus = field(default_factory=_DefinitionStatus)

    @property
    def is_ours(self) -> bool:
        return is_managed_by_muster(self.metadata.labels)

    def defines(self, kind: type[Object]) -> bool:
        """False for another's CRD of a kind that muster then only queues, and so never replaces."""
        is_theirs = OWN_VERSION not in (version.name for version in self.spec.versions)
        is_named = self.metadata.name == f"{kind.PLURAL}.{kind.group()}"
        return is_named and not (OWN_VERSION in kind.VERSIONS and is_theirs)

    @property
    def storage_version(self) -> str:
        """The API version in which objects are stored, or else one that is served.

        Reading objects in this version seldom needs a conversion webhook to be up.
        """
        best = max(self.spec.versions, key=lambda version: (version.served, version.storage))
        return f"{self.spec.group}/{best.name}"


def is_managed_by_muster(labels: dict[str, str]) -> bool:
    return MANAGED_BY.items() <= labels.items()
