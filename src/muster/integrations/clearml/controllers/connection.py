"""Finding the ClearML server as its own tools do: the variables first, then `clearml.conf`."""

import re
import shlex
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from muster.api.errors import BadField
from muster.integrations.clearml.docker import read_arguments
from muster.integrations.clearml.job import AgentConfig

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
_SCRIPT, _ARGUMENTS = "agent.extra_docker_shell_script", "agent.default_docker.arguments"
_IMAGE, _PULL = "agent.default_docker.image", "agent.docker_force_pull"
_REQUIRED = ("CLEARML_API_HOST", "CLEARML_API_ACCESS_KEY", "CLEARML_API_SECRET_KEY")


class _File(NamedTuple):
    text: str
    settings: dict[str, str]  # by the name of the variable
    sections: set[str]
    of_glue: dict[str, object]  # unexpanded, by key


@dataclass(frozen=True)
class Connection:
    public: dict[str, str]  # the variables that are no secret
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    authorities: str = field(default="", repr=False)  # to trust in place of the system's, as PEM
    unshared: Path | None = None  # its `clearml.conf`, if that has settings for agents too

    @property
    def url(self) -> str:
        return self.public["CLEARML_API_HOST"].rstrip("/")

    def verify(self) -> bool | ssl.SSLContext:
        if self.authorities:
            return ssl.create_default_context(cadata=self.authorities)
        return self.public.get(_VERIFY, "true").lower() in _YES


def find(environment: Mapping[str, str], home: Path) -> Connection:
    """There is no default server, so that no key is ever sent to one that was not named."""
    named = environment.get("CLEARML_CONFIG_FILE")
    path = Path(named).expanduser() if named else home / "clearml.conf"
    file = _read(path, environment) if named or path.exists() else _File("", {}, set(), {})
    found = file.settings | {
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
    is_path = found.get(_VERIFY, "true").lower() not in _YES + _NO
    authorities = _read_authorities(found.pop(_VERIFY)) if is_path else ""
    unshared = path if file.sections - {"api"} else None
    return Connection(found, access_key, secret_key, authorities, unshared)


def read_agent_config(path: Path) -> AgentConfig:
    """The `clearml.conf` of tasks' pods."""
    file = _read(path, {})
    if _REQUIRED[2] in file.settings:
        raise BadField(
            f"clearml.agentConfig: every task could read the keys in {path}; take api.credentials"
            " out of it"
        )
    lines, words = (_texts(file.of_glue[key], key, path) for key in (_SCRIPT, _ARGUMENTS))
    arguments = shlex.join(words) if isinstance(file.of_glue[_ARGUMENTS], list) else "".join(words)
    try:
        read_arguments(arguments)
    except BadField as error:
        raise BadField(f"{path}: {_ARGUMENTS}: {error}") from None
    image, pull = (_expand(file.of_glue[key], {}) for key in (_IMAGE, _PULL))
    return AgentConfig(file.text, "\n".join(lines), image, arguments, pull.lower() in _YES)


def _texts(value: object, key: str, path: Path) -> list[str]:
    """A setting that is a list of texts, or one text."""
    items = [] if value is None else value if isinstance(value, list) else [value]
    texts = [_expand(item, {}) for item in items]
    if any(not text and not isinstance(item, str) for item, text in zip(items, texts, strict=True)):
        raise BadField(f"{path}: {key} must be a list of texts; put each in double quotes")
    return texts


def _read_authorities(path: str) -> str:
    """The certificates alone: they go to the pods, and the file may have a private key too."""
    try:
        pattern = rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----"
        text = b"\n".join(re.findall(pattern, Path(path).read_bytes())).decode() + "\n"
        ssl.create_default_context(cadata=text)
    except (OSError, ValueError):
        raise BadField(
            f"{_VERIFY} or {_SETTINGS[_VERIFY]} is {path!r}; write true, false, or the path of a"
            " PEM file"
        ) from None
    return text


def _is_plain_url(text: str) -> bool:
    """It goes into every pod's spec, where a password would show."""
    try:
        url = urlsplit(text)
        whole = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return whole and url.username is None


def _read(path: Path, environment: Mapping[str, str]) -> _File:
    import pyhocon  # slow to import, and needed only with a `clearml.conf`

    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", "it is not UTF-8")
        raise BadField(f"cannot read {path}: {why}") from None
    try:
        tree = pyhocon.ConfigFactory.parse_string(text, basedir=str(path.parent), resolve=False)
        values = {name: tree.get(key, None) for name, key in _SETTINGS.items()}
        of_glue = {key: tree.get(key, None) for key in (_SCRIPT, _ARGUMENTS, _IMAGE, _PULL)}
    except Exception as error:  # of many kinds, and their text would quote the file's secrets
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        raise BadField(
            f"{path} is not valid HOCON{line}; correct it, or run clearml-init"
        ) from None
    found = {name: _expand(value, environment) for name, value in values.items()}
    return _File(text, {name: value for name, value in found.items() if value}, set(tree), of_glue)


def _expand(value: object, environment: Mapping[str, str]) -> str:
    """Fill in each `${NAME}`. Pyhocon itself would fail on a variable that only the pods have."""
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
