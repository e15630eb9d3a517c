"""What a pod finds around it: variables, files and names."""

import os
import sys
from pathlib import Path

from muster.kube.resource import CONFIG_MAPS, PODS, SECRETS, SERVICES, Key
from tests.local.harness import FOR_EVER, Pods, container, state


async def secret(pods: Pods, name: str, **data: str) -> None:
    body = {"metadata": {"name": name}, "stringData": data}
    await pods.client.create(SECRETS, pods.namespace, body)


async def test_environment(pods: Pods):
    await pods.config_map("settings", RATE="0.1")
    await secret(pods, "keys", token="s3cret")
    env = [
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}},
        {"name": "WHERE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
    ]
    script = "echo $(RATE) $TOKEN $WHERE ${SECRET_OF_THE_SHELL-unset} $HOME"
    main = container(script, env=env, envFrom=[{"configMapRef": {"name": "settings"}}])
    assert await pods.output(main) == [f"0.1 s3cret {pods.namespace} unset {os.environ['HOME']}"]


async def test_waits_for_a_config_map(pods: Pods):
    name = await pods.create(container("echo $A", envFrom=[{"configMapRef": {"name": "late"}}]))
    pod = await pods.until(name, lambda pod: "CreateContainerConfigError" in str(state(pod)))
    assert pod["status"]["phase"] == "Pending"
    assert state(pod)["waiting"]["message"] == 'configmap "late" not found'
    await pods.config_map("late", A="here")
    await pods.says(name, "here")


async def test_feels_like_the_shell(pods: Pods, tmp_path: Path):
    (tmp_path / "train").write_text("#!/bin/sh\necho $1 >result\n")
    (tmp_path / "train").chmod(0o755)
    (tmp_path / "by-hand").touch()
    env = [{"name": "PATH", "value": f"{tmp_path}:{os.defpath}"}]
    main = container("", command=["train"], args=["done"], env=env, workingDir=str(tmp_path))
    await pods.output(main)
    assert (tmp_path / "result").read_text() == "done\n"
    assert (tmp_path / "result").stat().st_mode == (tmp_path / "by-hand").stat().st_mode


async def test_volumes(pods: Pods, tmp_path: Path):
    await pods.config_map("code", run="#!/bin/sh\necho ran\n", note="noted\n")
    await secret(pods, "keys", token="s3cret\n")
    labels = {"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}
    (tmp_path / "host").mkdir()
    volumes = [
        {"name": "code", "configMap": {"name": "code", "defaultMode": 0o755}},
        {"name": "keys", "secret": {"secretName": "keys", "defaultMode": 0o400}},
        {"name": "shared", "emptyDir": {}},
        {"name": "host", "hostPath": {"path": str(tmp_path / "host")}},
        {"name": "about", "downwardAPI": {"items": [labels]}},
    ]
    shared = {"name": "shared", "mountPath": "/not-here/shared"}
    mounts = [
        shared,
        {"name": "code", "mountPath": "/not-here/code"},
        {"name": "keys", "mountPath": "/not-here/code/keys"},
        {"name": "code", "mountPath": "/etc/not-here.txt", "subPath": "note"},
        {"name": "host", "mountPath": str(tmp_path / "out")},
        {"name": "about", "mountPath": "/var/run/not-here"},
    ]
    script = f"""set -e
        code/run; cat code/keys/token /etc/not-here.txt shared/handed; stat -c %a code/keys/token
        touch code/new 2>/dev/null || echo read-only
        cp /var/run/not-here/labels {tmp_path}/out/
    """
    init = container("echo over >/not-here/shared/handed", "init", volumeMounts=[shared])
    assert await pods.output(
        container(script, volumeMounts=mounts, workingDir="/not-here"),
        initContainers=[init],
        volumes=volumes,
        metadata={"labels": {"a": "b"}},
    ) == ["ran", "s3cret", "noted", "over", "400", "read-only"]
    assert (tmp_path / "host" / "labels").read_text() == 'a="b"'
    points = ["/not-here", "/etc/not-here.txt", "/var/run/not-here", tmp_path / "out"]
    assert not any(map(os.path.lexists, points))


async def test_what_is_written_beside_a_mount_is_kept(pods: Pods, tmp_path: Path):
    await pods.config_map("settings", rate="0.1")
    mounts = [
        {"name": "settings", "mountPath": f"{tmp_path}/config"},
        {"name": "settings", "mountPath": f"{tmp_path}/a/b/rate", "subPath": "rate"},
        {"name": "scratch", "mountPath": f"{tmp_path}/unused/scratch"},
    ]
    (tmp_path / "model").write_text("old")
    script = "set -e; cp ../config/rate ../new; mv ../new ../model; cp ../a/b/rate ../a/b/x; >here"
    await pods.output(
        container(script, volumeMounts=mounts, workingDir=f"{tmp_path}/run"),
        volumes=[{"name": "settings", "configMap": {"name": "settings"}}, {"name": "scratch"}],
    )
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}  # noqa: ASYNC240
    assert left == {"model", "a", "a/b", "a/b/x", "run", "run/here"}
    assert (tmp_path / "model").read_text() == (tmp_path / "a/b/x").read_text() == "0.1"


async def test_what_is_written_in_no_particular_folder_is_kept(pods: Pods, shared_home: Path):
    hiding = [{"name": "v", "mountPath": str(shared_home)}]
    main = container("echo weights >model", volumeMounts=hiding)
    await pods.ended(name := await pods.create(main, volumes=[{"name": "v"}]))
    await pods.output(container("true"))
    await pods.delete(name)
    await pods.gone(name)
    [kept] = (shared_home / "cluster" / "files" / pods.namespace).iterdir()
    assert (kept / "work" / "model").read_text() == "weights\n"
    assert str(kept) in await pods.event(name, "FilesKept")


async def test_a_mount_outlasts_another_pod_with_the_same(pods: Pods, tmp_path: Path):
    def mounting(script: str):
        mounts = [{"name": "v", "mountPath": f"{tmp_path}/v"}]
        return container(script, volumeMounts=mounts, workingDir=str(tmp_path))

    wait = "echo up; until [ -e {} ]; do sleep 0.01; done"
    first = await pods.create(mounting(wait.format("one")), volumes=[{"name": "v"}])
    await pods.says(first, "up")
    second = mounting(f"echo mine >v/note; {wait.format('two')}; cat v/note")
    await pods.says(name := await pods.create(second, volumes=[{"name": "v"}]), "up")
    (tmp_path / "one").touch()
    await pods.ended(first)
    (tmp_path / "two").touch()
    await pods.ended(name)
    assert await pods.log(name) == ["up", "mine"]
    assert not (tmp_path / "v").exists()


async def test_volumes_follow_what_they_are_made_from(pods: Pods):
    await pods.config_map("hosts", old="one")
    await secret(pods, "keys", token="two")
    label = {"path": "label", "fieldRef": {"fieldPath": "metadata.labels['a']"}}
    parts = [{"configMap": {"name": "hosts"}}, {"secret": {"name": "keys"}}]
    parts.append({"downwardAPI": {"items": [label]}})
    script = "while sleep 0.05; do echo $(grep . *); done"
    name = await pods.create(
        container(script, volumeMounts=[{"name": "v", "mountPath": "/v"}], workingDir="/v"),
        volumes=[{"name": "v", "projected": {"sources": parts}}],
    )
    await pods.says(name, "old:one token:two")
    for resource, which, patch, seen in [
        (CONFIG_MAPS, "hosts", {"data": {"old": None, "new": "1"}}, "new:1 token:two"),
        (SECRETS, "keys", {"stringData": {"token": "2"}}, "new:1 token:2"),
        (PODS, name, {"metadata": {"labels": {"a": "3"}}}, "label:3 new:1 token:2"),
    ]:
        await pods.client.patch(resource, Key(pods.namespace, which), patch)
        await pods.says(name, seen)


async def test_missing_volumes(pods: Pods, tmp_path: Path):
    late = await pods.create(
        container("cat /v/a", volumeMounts=[{"name": "v", "mountPath": "/v"}]),
        volumes=[{"name": "v", "configMap": {"name": "late"}}],
    )
    assert await pods.event(late, "FailedMount") == 'configmap "late" not found'
    await pods.config_map("late", a="here")
    await pods.says(late, "here")

    absent = [{"name": "v", "hostPath": {"path": str(tmp_path / "absent")}}]
    pod = await pods.ended(await pods.create(container("true"), volumes=absent))
    assert (pod["status"]["phase"], pod["status"]["reason"]) == ("Failed", "HostPathMissing")


async def test_reaches_the_api_server_as_its_service_account(pods: Pods, programs: Path):
    script = f"HOME=$PWD {programs}/kubectl auth whoami -o jsonpath={{.status.userInfo.username}}"
    account = f"system:serviceaccount:{pods.namespace}:default"
    assert await pods.output(container(script)) == [account]


async def test_a_pod_does_not_make_the_machine_look_like_one(pods: Pods):
    folder = Path("/var/run/secrets/kubernetes.io")
    before = os.access(folder, os.F_OK)
    await pods.says(await pods.create(container("echo up; sleep 600")), "up")
    assert os.access(folder, os.F_OK) == before


async def test_finds_peers_and_services_that_come_later(pods: Pods):
    # The hosts file is watched first, so that no name is ever asked of the machine's DNS server.
    program = """
import socket, sys, time
print("up")
while not set(sys.argv[1:]) <= set(open("/etc/hosts").read().split()):
    time.sleep(0.02)
print(socket.gethostname(), socket.getfqdn(), *set(map(socket.gethostbyname, sys.argv[1:])))
"""
    space = pods.namespace
    names = ["me", "me.team", "peer.team", f"peer.team.{space}.svc", "store"]
    names += [f"store.{space}.svc.cluster.local", "alias"]
    me = await pods.create(
        container("", command=[sys.executable, "-c", program, *names]),
        hostname="me",
        subdomain="team",
        hostAliases=[{"ip": "127.0.0.1", "hostnames": ["alias"]}],
    )
    await pods.says(me, "up")
    await pods.create(container(FOR_EVER), hostname="peer", subdomain="team")
    service = {"metadata": {"name": "store"}, "spec": {"clusterIP": "None"}}
    await pods.client.create(SERVICES, space, service)
    await pods.says(me, f"me me.team.{space}.svc.cluster.local 127.0.0.1")
