"""The values that `muster install` was given, merged over those of the existing installation."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from muster.api.documents import MOST_BYTES, read_documents
from muster.api.errors import BadField
from muster.api.k8s.meta import Json
from muster.cli.errors import CommandError
from muster.cli.files import read_file
from muster.controller import config as controller_config
from muster.install.manifests.values import CONFIG_FILE, Values, as_json, read_values
from muster.integrations.clearml.controllers import config as clearml_config

NO_IMAGE = (
    "name the controller's image with --image; muster's Dockerfile builds it. Or run"
    " `muster install --crds-only`, and keep `muster controller` running yourself."
)


class MergedValues(NamedTuple):
    values: Values
    settings: controller_config.Settings
    kept: list[str]  # the values that are neither given nor the default


class GivenValues(NamedTuple):
    written: Json
    origin: str

    def over(self, installed: Json, source: str = "the values that are kept") -> MergedValues:
        values = read_values(self.written, self.origin, installed)
        if not values.image:
            raise CommandError(NO_IMAGE)
        kept = list(_differences(as_json(values), as_json(read_values(self.written, self.origin))))
        origin = f"{self.origin} and {source}" if kept else self.origin
        return MergedValues(values, _load_settings(values, origin), kept)

    def over_kueues(self, settings: Json, installed: Json) -> MergedValues:
        """For an installation that has no `config`, and so inherits Kueue's settings."""
        self.over(installed)  # so that a mistake of the user's own is not put down to Kueue
        try:
            return self.over(installed | {"config": settings}, "Kueue's settings")
        except CommandError as error:
            raise CommandError(
                f"nothing was changed: {error}. To replace a setting of Kueue's, write it under"
                " `config:` in a file, and run this again with --values FILE"
            ) from None


def read_given(image: str | None, path: Path | None, *, reset: bool) -> GivenValues:
    """Read `--values` and `--image`, and reject any mistake that shows without a cluster."""
    written, origin = Json(), "the options"
    if path:
        data, origin = read_file(str(path), MOST_BYTES, "check --values")
        documents = read_documents(data, origin)
        if len(documents) > 1:
            raise CommandError(f"{origin}:{documents[1].line}: a second document; keep only one")
        written = documents[0].body if documents else {}
    written |= ({"image": image} if image else {}) | ({"resetValues": True} if reset else {})
    read_values(written, origin)
    return GivenValues(written, origin)


def _differences(these: Json, others: Json) -> Iterator[str]:
    """The names of the values that differ. In a mapping each key counts: `config.placement`."""
    for name, value in these.items():
        if isinstance(value, dict):
            keys = sorted(value.keys() | others[name].keys())
            yield from (f"{name}.{key}" for key in keys if value.get(key) != others[name].get(key))
        elif value != others[name]:
            yield name


def _load_settings(values: Values, origin: str) -> controller_config.Settings:
    """Read the settings as the pods will, so that a mistake shows now and not as a crash loop."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in values.files.items():
            (folder / file).write_text(text, encoding="utf-8")
        (folder / CONFIG_FILE).write_bytes(msgspec.json.encode(values.config))
        try:
            loaded = controller_config.load(folder / CONFIG_FILE)
            clearml_config.load(loaded.clearml, folder, (), None, 0)
        except BadField as error:
            text = str(error).replace(str(folder / CONFIG_FILE), "config").replace(name, "files")
            raise CommandError(f"{origin}: {text}") from None
    return loaded
