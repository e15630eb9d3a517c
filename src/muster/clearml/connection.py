"""Finding the ClearML server as its own tools do: the variables first, then `clearml.conf`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from muster.formats.objects import BadField

_SETTINGS = {
    "CLEARML_API_HOST": "api.api_server",
    "CLEARML_WEB_HOST": "api.web_server",
    "CLEARML_FILES_HOST": "api.files_server",
    "CLEARML_API_ACCESS_KEY": "api.credentials.access_key",
    "CLEARML_API_SECRET_KEY": "api.credentials.secret_key",
    "CLEARML_API_HOST_VERIFY_CERT": "api.verify_certificate",
}
_REQUIRED = ("CLEARML_API_HOST", "CLEARML_API_ACCESS_KEY", "CLEARML_API_SECRET_KEY")


@dataclass(frozen=True)
class Connection:
    public: dict[str, str]  # the variables that are no secret
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    config: str = field(default="", repr=False)  # the whole file, for the agents' other settings

    @property
    def url(self) -> str:
        return self.public["CLEARML_API_HOST"].rstrip("/")

    @property
    def verify(self) -> bool:
        return self.public.get("CLEARML_API_HOST_VERIFY_CERT", "").lower() not in (
            "0",
            "false",
            "no",
        )


def find(environment: Mapping[str, str], home: Path) -> Connection:
    """There is no default server, so that no key is ever sent to one that was not named."""
    named = environment.get("CLEARML_CONFIG_FILE")
    path = Path(named) if named else home / "clearml.conf"
    config, from_file = _read(path) if named or path.exists() else ("", {})
    found = from_file | {
        name: environment[name].strip() for name in _SETTINGS if environment.get(name)
    }
    if missing := [name for name in _REQUIRED if not found.get(name)]:
        keys = ", ".join(_SETTINGS[name] for name in missing)
        raise BadField(f"ClearML needs {', '.join(missing)}; set that, or {keys} in {path}")
    if not found["CLEARML_API_HOST"].startswith(("http://", "https://")):
        raise BadField(
            "CLEARML_API_HOST is not a URL; write one such as https://clearml.example:8008"
        )
    access_key, secret_key = found.pop(_REQUIRED[1]), found.pop(_REQUIRED[2])
    return Connection(found, access_key, secret_key, config)


def _read(path: Path) -> tuple[str, dict[str, str]]:
    import pyhocon  # it takes a while, and few need it

    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise BadField(
            f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}"
        ) from None
    try:
        tree = pyhocon.ConfigFactory.parse_string(text, basedir=str(path.parent), resolve=False)
        values = {name: tree.get(key, None) for name, key in _SETTINGS.items()}
    except Exception as error:  # of many kinds, and their text would quote the file's secrets
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        raise BadField(
            f"{path} is not valid HOCON{line}; correct it, or run clearml-init"
        ) from None
    return text, {
        name: str(v) for name, v in values.items() if isinstance(v, str | bool) and v != ""
    }
