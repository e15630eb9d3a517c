"""Finding the ClearML server as its own tools do: the variables first, then `clearml.conf`."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from muster.formats.objects import BadField

_VERIFY = "CLEARML_API_HOST_VERIFY_CERT"
_YES, _NO = ("true", "yes", "on", "t", "y", "1"), ("false", "no", "off", "f", "n", "0")
_SETTINGS = {
    "CLEARML_API_HOST": "api.api_server",
    "CLEARML_WEB_HOST": "api.web_server",
    "CLEARML_FILES_HOST": "api.files_server",
    "CLEARML_API_ACCESS_KEY": "api.credentials.access_key",
    "CLEARML_API_SECRET_KEY": "api.credentials.secret_key",
    _VERIFY: "api.verify_certificate",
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

    def verify(self) -> bool | ssl.SSLContext:
        """The setting is yes, no, or the path of the authorities to trust."""
        said = self.public.get(_VERIFY, "true")
        if said.lower() in _YES + _NO:
            return said.lower() in _YES
        try:
            return ssl.create_default_context(cafile=said)
        except OSError:
            raise BadField(
                f"{_VERIFY} or {_SETTINGS[_VERIFY]} is {said!r}; write true, false, or the path of"
                " a PEM file"
            ) from None


def find(environment: Mapping[str, str], home: Path) -> Connection:
    """There is no default server, so that no key is ever sent to one that was not named."""
    named = environment.get("CLEARML_CONFIG_FILE")
    path = Path(named).expanduser() if named else home / "clearml.conf"
    config, from_file = _read(path, environment) if named or path.exists() else ("", {})
    found = from_file | {
        name: environment[name].strip() for name in _SETTINGS if environment.get(name)
    }
    if missing := [name for name in _REQUIRED if not found.get(name)]:
        keys = ", ".join(_SETTINGS[name] for name in missing)
        raise BadField(f"ClearML needs {', '.join(missing)}; set that, or {keys} in {path}")
    if not _is_plain_url(found["CLEARML_API_HOST"]):
        raise BadField(
            "CLEARML_API_HOST or api.api_server is not a plain URL; write one such as"
            " https://clearml.example:8008, with no user or password"
        )
    access_key, secret_key = found.pop(_REQUIRED[1]), found.pop(_REQUIRED[2])
    connection = Connection(found, access_key, secret_key, config)
    connection.verify()
    return connection


def _is_plain_url(text: str) -> bool:
    """It goes into every pod's spec, where a password would show."""
    try:
        url = urlsplit(text)
        whole = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return whole and url.username is None


def _read(path: Path, environment: Mapping[str, str]) -> tuple[str, dict[str, str]]:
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
    found = {name: _spelled(value, environment) for name, value in values.items()}
    return text, {name: value for name, value in found.items() if value}


def _spelled(value: object, environment: Mapping[str, str]) -> str:
    """`${NAME}` is filled in here: pyhocon would fail on one that is set in the pods alone."""
    from pyhocon import config_tree as hocon

    words = []
    for part in value.tokens if isinstance(value, hocon.ConfigValues) else [value]:
        if isinstance(part, hocon.ConfigSubstitution) and part.variable in environment:
            words.append(environment[part.variable])
        elif isinstance(part, hocon.ConfigQuotedString | str | int):
            words.append(str(getattr(part, "value", part)))
        else:
            return ""
    return "".join(words).strip()
