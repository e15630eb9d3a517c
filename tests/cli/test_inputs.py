"""What `muster run` reads on the user's machine: values, variables, a folder and standard input."""

import io
import json
import os
import subprocess
import tarfile

import pytest

from muster.api.errors import BadField
from muster.api.podspec.slips import slips_in_spec
from muster.cli.errors import CommandError
from muster.cli.options import ManifestFormat
from muster.cli.submit import archive, naming, spellings, stdin
from muster.cli.submit.dry_run import formatted
from muster.cli.submit.flags import Flags
from muster.cli.submit.report import Report
from muster.cli.submit.variables import Variables, read_variables
from tests.cli.shell import pipe
from tests.support.file_check import check_file
from tests.support.manifests import job
from tests.support.training import pytorch_job
from tests.support.volcano import task, vcjob


@pytest.fixture
def said():
    return []


@pytest.fixture
def report(said):
    return Report(said.append, said.append)


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        *((spellings.read_memory, text, "16Gi") for text in ("16GB", "16g", "16 GiB", "16Gi")),
        (spellings.read_memory, "16G", "16G"),
        (spellings.read_memory, "512m", "512Mi"),
        (spellings.read_time, "02:00:00", 7200),
        (spellings.read_time, "1-00:00:30", 86430),
        (spellings.read_time, "2-12", 216000),
        (spellings.read_time, "1h30m", 5400),
        (spellings.read_gpus, "H100:8", (8, "h100")),
        (naming.checked, "7b-sft", "job-7b-sft"),
        (spellings.read_mounts, ["data:/data/:ro"], [("data", "/data", True)]),
    ],
)
def test_values_as_people_type_them(read, text, value):
    assert read(text) == value


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (spellings.read_time, "2:30"),
        (spellings.read_time, "-1h"),
        (spellings.read_gpus, "h100"),
        (spellings.read_mounts, ["./data:/data"]),
        (spellings.read_mounts, ["a:/data", "b:/data/"]),
    ],
)
def test_doubtful_values_are_refused(read, text):
    with pytest.raises((CommandError, BadField), match=r"write|choose"):
        read(text)


def test_a_copy_of_a_job_calls_its_own_pods():
    body = {"metadata": {"name": "a"}, "spec": {"x": ["a-worker-0:1", "data-worker-0", "a-1"]}}
    assert naming.renamed(body, "b")["spec"] == {"x": ["b-worker-0:1", "data-worker-0", "a-1"]}


def test_a_dry_run_quotes_what_kubernetes_would_not_take_for_text():
    assert (
        formatted([{"a": ["1e-3", "y", "x"]}], ManifestFormat.YAML) == 'a:\n- "1e-3"\n- "y"\n- x\n'
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_an_env_file_as_people_write_it(tmp_path, report, ending):
    lines = [
        *("\ufeffexport A=1 # one", "", "# B=0", "B = 'x ${A} #'", 'C="two', 'lines"'),
        *("D=${A}/$YOURS/$unknown", "YOURS", "E=", "MASTER_PORT=1", "HF_TOKEN=t"),
    ]
    (file := tmp_path / ".env").write_bytes(ending.join(lines).encode())
    flags = Flags(env_file=[str(file)], env=["E=a=b"], secret=["A"])
    plain = {"B": "x ${A} #", "C": "two\nlines", "D": "1/y/$unknown", "YOURS": "y", "E": "a=b"}
    found = read_variables(flags, {"YOURS": "y", "A": "s"}, report)
    assert found == Variables(plain, {"A": "s", "HF_TOKEN": "t"})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"A=1\n\n\nB='hunter2\n", "line 4 is not NAME=VALUE"),
        (b"UNSET\n", "line 1: UNSET is not set"),
        (b"A=hunter2\0", "not UTF-8"),
        ("A=hunter2".encode("utf-16"), "not in UTF-8"),
        (b"A=" + b"hunter2" * 20_000, "the largest is A"),
    ],
    ids=range(5),
)
def test_a_bad_env_file_is_refused_without_showing_a_value(tmp_path, report, data, message):
    (file := tmp_path / ".env").write_bytes(data)
    with pytest.raises(CommandError, match=message) as refusal:
        read_variables(Flags(env_file=[str(file)]), {}, report)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("assignment", "is_secret"),
    [
        ("PGPASSWORD=x", True),
        ("OPENAI_API_KEY_2=x", True),
        ("DB=postgresql://me:x@db/runs", True),
        ("HEADER=Bearer hunter2hunter2", True),
        ("INDEX=https://example.com:8443/a@b", False),
        ("MAX_TOKENS=1", False),
    ],
)
def test_a_credential_stays_out_of_the_spec(report, assignment, is_secret):
    flags = Flags(env=[assignment], secret=["A=hunter2hunter2", "B=1"])
    assert bool(read_variables(flags, {}, report).plain) != is_secret


def test_a_trackers_key_is_not_dropped_in_silence(report, said):
    yours = {"WANDB_API_KEY": "hunter2", "HF_HOME": "/x", "EDITOR": "vi"}
    assert read_variables(Flags(env=["HF_HOME"]), yours, report) == Variables({"HF_HOME": "/x"})
    assert [text.partition("add ")[2] for text in said] == ["--secret WANDB_API_KEY"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def packed(folder, report):
    with tarfile.open(fileobj=io.BytesIO(archive.pack_folder(str(folder), report))) as tar:
        return tar.getnames()


def git(folder, *arguments):
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path


def test_a_folder_is_sent_less_what_git_ignores(home, report, said):
    write(home, {".gitignore": "*.pt\nscratch/\n", "scratch/a.py": "", "scratch/b.pt": ""})
    write(home / "src", {"a b.py": "", "big.pt": "", "kept.pt": "", "out/.gitignore": "*\n"})
    write(home / "src/vendor", {".gitignore": "*.o\n", "v.py": "", "v.o": ""})
    (home / "src/empty").mkdir()
    (home / "src/data").symlink_to("/mnt/data")
    os.mkfifo(home / "src/pipe")
    sent = ["a b.py", "data", "empty", "vendor", "vendor/.gitignore", "vendor/v.py"]
    assert [name[4:] for name in packed(home, report) if name.startswith("src/")] == sent
    assert said == ["these are sent as links, and lead out of the copy: src/data"]

    git(home, "init")
    git(home, "add", "--force", "src/kept.pt")
    git(home / "src/vendor", "init")
    assert packed(home / "src", report) == sorted([*sent, "kept.pt"])
    assert packed(home / "scratch", report) == ["a.py", "b.pt"]  # it was asked for by name


def test_a_folder_that_is_too_large_is_refused_naming_its_largest_files(home, report, monkeypatch):
    write(home, {"a.py": "", "data/model.bin": ""})
    os.truncate(home / "data/model.bin", 2**40)
    with pytest.raises(CommandError, match=r"over 256 MiB.* largest are data/model.bin"):
        packed(home, report)
    monkeypatch.setattr(archive, "MOST_PACKED", 1000)
    (home / "data/model.bin").write_bytes(os.urandom(100_000))
    with pytest.raises(CommandError, match=r"when compressed.* largest are data/model.bin"):
        packed(home, report)


@pytest.mark.parametrize(
    ("command", "offset", "got", "warns"),
    [
        ("wc", 0, b"a\nb\n", False),
        ("wc", 2, b"", True),
        ("wc", 4, b"", False),
        ("sh", 2, b"b\n", False),
    ],
)
def test_a_file_as_input_is_never_consumed(tmp_path, report, said, command, offset, got, warns):
    (tmp_path / "list").write_text("a\nb\n")
    with (tmp_path / "list").open("rb", buffering=0) as source:
        source.seek(offset)
        assert stdin.read_input([command], report, source.fileno()) == got
        assert (source.tell(), bool(said)) == (offset, warns)


def test_a_pipe_is_read_only_for_a_command_that_wants_it(report, said):
    reader, writer = pipe()
    with reader, writer:
        source = reader.fileno()
        assert (stdin.read_input(["python", "a.py"], report, source), said) == (b"", [])
        with pytest.raises(CommandError, match="did not end"):
            stdin.read_input(["python3", "-u"], report, source, patience=0.01)
        writer.write(b"line")
        writer.close()
        assert (stdin.read_input(["sh", "-c", "true"], report, source), len(said)) == (b"", 1)
        assert stdin.read_input(["python", "-", "--lr", "1"], report, source) == b"line"
    assert stdin.read_input(["python", "-"], report, source) == b""  # it is closed now


@pytest.mark.parametrize(
    "make",
    [
        lambda template: job("j", template=template),
        lambda template: pytorch_job("j", {"Worker": 1}, template=template),
        lambda template: vcjob("j", task(template=template)),
    ],
)
@pytest.mark.parametrize(
    ("resources", "severity", "remedy"),
    [
        ({"requests": {"memory": "16GB"}}, "error", "write 16Gi"),
        ({"limits": {"memory": "512m"}}, "warning", "0.512 bytes; you probably want 512Mi"),
        ({"limits": {"gpu": 1}}, "error", "write `nvidia.com/gpu: 1` under resources.limits"),
        ({"gpu": 2}, "error", "write `nvidia.com/gpu: 2` under resources.limits"),
    ],
)
def test_a_slip_in_any_kind_of_manifest_gets_its_remedy(make, resources, severity, remedy):
    spec = {"containers": [{"name": "pytorch", "image": "i", "resources": resources}]}
    findings, _ = check_file(json.dumps(make({"spec": spec})).encode(), "file")
    assert [each.severity for each in findings if remedy in each.message] == [severity]


@pytest.mark.parametrize("containers", [None, 1, [1], [{"resources": [{"limits": 1}]}]])
def test_a_malformed_pod_has_no_slips(containers):
    assert slips_in_spec({"containers": containers}) == ((), ())
