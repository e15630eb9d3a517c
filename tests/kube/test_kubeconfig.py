import os

import pytest
import yaml

from muster.kube import kubeconfig
from muster.kube.errors import BadConfig

URL = "https://127.0.0.1:1"


def write(path, current=None, **sections):
    """`users={"ann": {...}}` and the like, in the form of a kubeconfig."""
    config = {
        section: [{"name": name, section[:-1]: entry} for name, entry in entries.items()]
        for section, entries in sections.items()
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump({"current-context": current, **config}))
    return path


def whole(path, current="x", cluster=None, user=None, **context):
    return write(
        path,
        current,
        contexts={"x": {"cluster": "c", "user": "u", **context}},
        clusters={"c": {"server": URL, **(cluster or {})}},
        users={"u": user or {}},
    )


def test_the_first_file_to_define_a_name_wins_whole(tmp_path, monkeypatch):
    first = write(tmp_path / "a/config", users={"u": {"tokenFile": "token"}})
    second = whole(
        tmp_path / "b/config", cluster={"certificate-authority": "ca"}, user={"token": "second"}
    )
    third = write(tmp_path / "c/config", "y", contexts={"y": {"cluster": "c", "namespace": "n"}})
    (tmp_path / "empty").touch()
    paths = [tmp_path / "missing", "", tmp_path / "empty", first, second, third]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))

    access = kubeconfig.find()
    assert access.user == kubeconfig.User(token_file=str(tmp_path / "a/token"))
    assert access.server.certificate_authority == str(tmp_path / "b/ca")
    assert access.namespace == "default"
    other = kubeconfig.find(context="y")
    assert (other.namespace, other.user, other.server.server) == ("n", kubeconfig.User(), URL)


def test_the_order_of_places(tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    with pytest.raises(BadConfig, match=r"no cluster: \$KUBECONFIG is not set"):
        kubeconfig.find()
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    with pytest.raises(BadConfig, match="automountServiceAccountToken"):
        kubeconfig.find()
    (tmp_path / "namespace").write_text("pod")
    assert kubeconfig.find().server.server == "https://[::1]:443"
    with pytest.raises(BadConfig, match="does not exist"):
        kubeconfig.find(context="x")

    whole(tmp_path / ".kube/config", namespace="home")
    assert kubeconfig.find().namespace == "home"
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "listed"))
    with pytest.raises(BadConfig, match="listed: No such file"):
        kubeconfig.find()
    whole(tmp_path / "listed", namespace="listed")
    assert kubeconfig.find().namespace == "listed"
    assert kubeconfig.find(whole(tmp_path / "given", namespace="given")).namespace == "given"


@pytest.mark.parametrize(("command", "beside"), [("login", False), ("bin/login", True)])
def test_a_plugin_is_on_the_path_or_beside_the_file(tmp_path, command, beside):
    path = whole(tmp_path / "config", user={"exec": {"command": command, "apiVersion": "v1"}})
    assert kubeconfig.find(path).user.exec.command == (
        str(tmp_path / command) if beside else command
    )


def test_nulls_and_wrapped_base64_are_read_as_kubectl_reads_them(tmp_path):
    plugin = {"command": "login", "apiVersion": "v1", "env": None, "installHint": None}
    user = {"token": None, "exec": plugin, "client-key-data": "YWJj\nZGVm\n"}
    access = kubeconfig.find(whole(tmp_path / "config", user=user, namespace=None))
    assert (access.namespace, access.user.client_key_data) == ("default", b"abcdef")


def test_no_secret_goes_to_a_server_without_tls(tmp_path):
    path = whole(tmp_path / "config", cluster={"server": "http://127.0.0.1:1"}, user={"token": "t"})
    assert kubeconfig.find(path).user == kubeconfig.User()


BAD = {
    "No such file": lambda path: None,
    "Is a directory": lambda path: path.mkdir(),
    "not valid YAML at line 2": lambda path: path.write_text("users:\n- token: hush: x"),
    "not valid YAML$": lambda path: path.write_bytes(b"\x80\x00hush"),
    "is not valid YAML": lambda path: path.write_text("made: 2025-13-45"),
    "not a kubeconfig: Expected `object`": lambda path: path.write_text("hush"),
    r"not a kubeconfig: .*\$.users": lambda path: path.write_text("users: hush"),
    "has no current-context": lambda path: path.touch(),
    r"has no context 'y' \(it has: x\)": lambda path: whole(path, "y"),
    r"has no cluster 'c' \(it has: none\)": lambda path: write(
        path, "x", contexts={"x": {"cluster": "c"}}
    ),
    "has no user 'u'": lambda path: write(
        path, "x", contexts={"x": {"cluster": "c", "user": "u"}}, clusters={"c": {"server": URL}}
    ),
    "missing required field `server`": lambda path: whole(path, cluster={"server": None}),
    "'127.0.0.1:1', is not an https URL": lambda path: whole(
        path, cluster={"server": "127.0.0.1:1"}
    ),
    "port', is not an https URL": lambda path: whole(
        path, cluster={"server": "https://[::1]:port"}
    ),
    "proxy-url is not": lambda path: whole(path, cluster={"proxy-url": "socks4://:hush@[::1]:1"}),
    "remove one": lambda path: whole(
        path, cluster={"insecure-skip-tls-verify": True, "certificate-authority": "ca"}
    ),
    "base64.*client-key-data": lambda path: whole(path, user={"client-key-data": "hush!"}),
    "missing required field `command`": lambda path: whole(path, user={"exec": {"args": []}}),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_kubeconfig_is_one_line_that_names_it_and_no_secret(tmp_path, message):
    path = tmp_path / "config"
    BAD[message](path)
    with pytest.raises(BadConfig, match=message) as caught:
        kubeconfig.find(path)
    [line] = str(caught.value).splitlines()
    assert str(path) in line
    assert "hush" not in line
