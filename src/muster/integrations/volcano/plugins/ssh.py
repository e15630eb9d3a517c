"""`ssh`: the pods share a key, and can log in to each other with it."""

from muster.api.k8s.meta import BadField
from muster.api.podspec.builder import ALL, Draft
from muster.integrations.managed.job import Fixture, Keys
from muster.integrations.volcano.job.tasks import Roster
from muster.integrations.volcano.plugins.plugin import Plugin, Port, manifest, require_plain_name

ROOTS_FOLDER = "/root/.ssh"
FILES = ("id_rsa", "id_rsa.pub", "authorized_keys", "config")


class Ssh(Plugin, frozen=True):
    ssh_key_file_path: str = ROOTS_FOLDER
    ssh_private_key: str = ""
    ssh_public_key: str = ""
    ssh_port: Port = 22

    def check(self, roster: Roster) -> None:
        require_plain_name(roster, "ssh")
        if bool(self.ssh_private_key) != bool(self.ssh_public_key):
            raise BadField(
                "spec.plugins.ssh has half a key; give both --ssh-private-key and"
                " --ssh-public-key, or neither"
            )

    def shape(self, roster: Roster, task: str, draft: Draft) -> None:
        name = f"{roster.meta.name}-ssh"
        secret = {
            "secretName": name,
            "items": [{"key": file, "path": f".ssh/{file}"} for file in FILES],
            # The files are root's, so any other user needs them readable.
            "defaultMode": 0o600 if self.ssh_key_file_path == ROOTS_FOLDER else 0o644,
        }
        mount = {"mountPath": self.ssh_key_file_path, "subPath": ".ssh"}
        draft.mount({"name": name, "secret": secret}, mount, ALL)

    def fixtures(self, roster: Roster, keys: Keys) -> list[Fixture]:
        own = self.ssh_private_key, self.ssh_public_key
        private, public = own if all(own) else keys()
        files = zip(FILES, (private, public, public, self._config(roster)), strict=True)
        secret = manifest("v1", "Secret", f"{roster.meta.name}-ssh", stringData=dict(files))
        return [Fixture("secrets", secret, once=True, edition=0 if all(own) else roster.fenced_in)]

    def _config(self, roster: Roster) -> str:
        aliases = (
            f"Host {host.partition('.')[0]}\n  HostName {host}\n  Port {self.ssh_port}\n"
            for task in roster.tasks
            for host in roster.hosts(task.name)
        )
        return "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n" + "".join(aliases)
