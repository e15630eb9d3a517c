"""The README and docs/ agree with the program."""

import re
import shlex
import shutil
from pathlib import Path

import msgspec
import pytest
import typer

from muster.cli.syntax.app import app
from muster.controller import config as controller_config
from muster.integrations.registry import DEFINED_KINDS
from tests.cli.shell import Shell, environment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
# Lines that start with the command, but for synopses.
COMMANDS = [
    shlex.split(line.removesuffix("&").partition(" > ")[0], comments=True)[1:]
    for line in re.findall(r"(?m)^(?:    |\$ )?(muster [a-z]+(?: [^\n`\[]*)?)$", TEXT)
    if line.split()[1] in typer.main.get_command(app).commands
]
YAML = re.findall(r"(?s)```yaml\n(.*?)```", TEXT)


@pytest.fixture
def muster(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return Shell(environment(tmp_path), tmp_path)


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_command_parses_and_its_example_files_exist(words):
    command = typer.main.get_command(app).commands[words[0]]
    assert not command.make_context(words[0], words[1:]).args
    assert all((ROOT / word).exists() for word in words if word.startswith("examples/"))


async def test_the_commands_that_need_no_cluster_run(muster):
    (simulate,) = (w for w in COMMANDS if w[0] == "simulate" and "examples/trace.csv" in w)
    assert "best-effort-fifo" in (await muster.ok(*simulate)).out


async def test_every_manifest_passes_the_check(muster):
    manifests = [block for block in YAML if block.startswith("apiVersion")]
    assert manifests
    await muster.ok("check", "--strict", "examples", "-", stdin="---\n".join(manifests))


def test_the_clearml_settings_load(tmp_path):
    (block,) = (block for block in YAML if block.startswith("clearml:\n  queues"))
    (tmp_path / "muster.yaml").write_text(block)
    assert controller_config.load(tmp_path / "muster.yaml").clearml.queues[0].name == "gpu"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()


@pytest.mark.parametrize("kind", DEFINED_KINDS, ids=lambda kind: kind.KIND)
def test_the_compatibility_page_has_every_kind_and_field(kind):
    page = (ROOT / "docs/compatibility.md").read_text()
    rows = "".join(re.findall(rf"\| {kind.KIND} \|.*", page))
    unsupported = page.partition("## Not supported")[2]
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
    if kind.KIND == "JobTemplate":  # whose spec is a Job's
        fields = {}
        assert rows
    if "spec" in fields:
        fields = {field.encode_name: None for field in msgspec.structs.fields(fields["spec"])}
    names = {name for name in fields if name != "metadata" and "/" not in name}
    assert {name for name in names if f"`{name}`" not in rows + unsupported} == set()


def test_every_path_in_the_architecture_exists():
    paths = re.findall(
        r"`([\w/]+(?:/|\.py|\.js|\.tpl))`", (ROOT / "docs/architecture.md").read_text()
    )
    ours = [path for path in paths if not path.startswith("pkg/")]
    assert len(ours) > 50
    assert [
        p for p in ours if not any((top / p).exists() for top in (ROOT, ROOT / "src/muster"))
    ] == []
