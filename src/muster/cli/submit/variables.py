"""A job's own variables, from `--env-file`, `--env` and `--secret`. No message shows a value."""

import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from muster.api.limits import KIB
from muster.cli.errors import CommandError
from muster.cli.files import read_file
from muster.cli.submit.flags import Flags
from muster.cli.submit.report import Report

MOST_BYTES = 512 * KIB  # of them all
LONGEST = 127 * KIB  # Linux starts no program that has a variable of 128 KiB
NAME = r"[A-Za-z_][\w.-]{0,200}"
_CREDENTIAL = re.compile(
    r".*(SECRET|PASSWORD|PASSWD|API_?KEY).*|.*TOKEN|(.*_)?(KEY|PASS)|.+_PWD", re.IGNORECASE
)
_URL_WITH_PASSWORD = re.compile(r"://[^/:@\s]*:[^/@\s]+@")
SHORTEST_SECRET = 8  # a shorter one, such as "1", is in other values by chance
# Without these a job runs on, and reports its results nowhere or to the wrong place.
_OF_ML_TOOLS = re.compile(
    r"(WANDB|HF|HUGGING_FACE|MLFLOW|COMET|NEPTUNE|CLEARML)_(\w+_)?"
    r"(KEY|TOKEN|PASSWORD|PROJECT|ENTITY|MODE|BASE_URL|TRACKING_URI)"
)
_MUSTERS_OWN = re.compile(
    r"(PET_)?(NODE_RANK|MASTER_ADDR|MASTER_PORT)|RANK|WORLD_SIZE|PET_(NNODES|NPROC_PER_NODE)"
    r"|MUSTER_(JOB|ATTEMPT|ARRAY_INDEX)"
)


class Variables(NamedTuple):
    plain: Mapping[str, str] = {}
    secret: Mapping[str, str] = {}


def read_variables(
    flags: Flags, yours: Mapping[str, str], report: Report, exports: Sequence[str] = ()
) -> Variables:
    """`yours` is the caller's environment. Of two values for one name, the later counts."""
    hidden = dict(_assignment("--export", text, yours) for text in exports)
    values = dict(hidden)
    for file in flags.env_file or ():
        values.update(_in_file(file, {**yours, **values}))
    values.update(_assignment("--env", text, yours) for text in flags.env or ())
    asked = dict(_assignment("--secret", text, yours) for text in flags.secret or ())
    values, hidden = values | asked, hidden | asked
    _check_sizes(values)

    if taken := [name for name in values if _MUSTERS_OWN.fullmatch(name)]:
        report.warn(f"muster sets {', '.join(taken)} itself, so the job does not get your value")
    values = {name: value for name, value in values.items() if name not in taken}
    if guessed := _credentials(values, hidden):
        report.say(f"keeping {', '.join(guessed)} in a Secret, and out of the job's spec")
    if left := sorted(filter(_OF_ML_TOOLS.fullmatch, yours.keys() - values.keys())):
        options = " ".join(f"{'--secret' if _CREDENTIAL.fullmatch(n) else '-e'} {n}" for n in left)
        report.say(f"the job does not get your shell's variables; to pass these, add {options}")
    secret = {name: value for name, value in values.items() if name in hidden or name in guessed}
    return Variables({name: value for name, value in values.items() if name not in secret}, secret)


def _credentials(values: Mapping[str, str], hidden: Collection[str]) -> list[str]:
    """The other variables to hide, for their names or for a secret that is part of their values."""
    named = {name for name in values if name in hidden or _CREDENTIAL.fullmatch(name)}
    secrets = {values[name] for name in named if len(values[name]) >= SHORTEST_SECRET}

    def holds_one(value: str) -> bool:
        return bool(_URL_WITH_PASSWORD.search(value)) or any(each in value for each in secrets)

    return [
        n for n, value in values.items() if n not in hidden and (n in named or holds_one(value))
    ]


def _assignment(origin: str, text: str, yours: Mapping[str, str]) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not re.fullmatch(NAME, name, re.ASCII):
        raise CommandError(
            f"{origin} has no variable's name; write NAME or NAME=VALUE, with letters, digits and"
            " underscores in the name"
        )
    if not equals and name not in yours:
        raise CommandError(f"{origin}: {name} is not set here; export it, or write {name}=VALUE")
    value = value if equals else yours[name]
    if re.search("[\0\ud800-\udfff]", value):
        raise CommandError(f"{origin}: the value of {name} is not UTF-8 text; encode it in base64")
    return name, value


def _in_file(file: str, known: dict[str, str]) -> Iterator[tuple[str, str]]:
    from dotenv.parser import parse_stream

    data, source = read_file(file, MOST_BYTES, "check --env-file")
    if len(data) > MOST_BYTES:
        raise CommandError(f"{source} is over {MOST_BYTES // KIB} KiB; check --env-file")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise CommandError(f"{source} is not in UTF-8; save it in that encoding") from None
    for key, value, (written, line), is_malformed in parse_stream(io.StringIO(text)):
        blank_lines = written[: len(written) - len(written.lstrip())].count("\n")
        origin = f"{source}, line {line + blank_lines}"
        if is_malformed:
            raise CommandError(f"{origin} is not NAME=VALUE; check its quotes, or start it with #")
        if value and not written.partition("=")[2].lstrip().startswith("'"):
            value = _expanded(value, known)
        if key is not None:
            name, value = _assignment(origin, key if value is None else f"{key}={value}", known)
            known[name] = value
            yield name, value


def _expanded(value: str, known: Mapping[str, str]) -> str:
    """A bare `$NAME` that names no variable stays, since it may be part of a password."""

    def replacement(found: re.Match[str]) -> str:
        bare, braced, default = found.groups()
        return known.get(bare, found[0]) if bare else known.get(braced) or default or ""

    return re.sub(r"\$(?:(\w+)|\{(\w+)(?::-([^}]{0,1000}))?\})", replacement, value)


def _check_sizes(values: Mapping[str, str]) -> None:
    sizes = {name: len(name) + len(value.encode()) for name, value in values.items()}
    if sum(sizes.values()) > MOST_BYTES or max(sizes.values(), default=0) > LONGEST:
        raise CommandError(
            f"a variable may have {LONGEST // KIB} KiB, and all together {MOST_BYTES // KIB} KiB;"
            f" the largest is {max(sizes, key=sizes.__getitem__)}. Send it with --workdir."
        )
