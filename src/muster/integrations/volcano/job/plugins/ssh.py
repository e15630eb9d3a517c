"""`ssh`: the pods share a key, and can log in to each other with it."""

from muster.api.errors import BadField
from muster.api.podspec.builder import ALL, PodSpecBuilder
from muster.integrations.managed.job import Dependent, Keys
from muster.integrations.volcano.job.plugins.plugin import (
    Plugin,
    Port,
    manifest,
    require_plain_name,
)
from muster.integrations.volcano.job.tasks import Tasks

ROOTS_FOLDER = "/root/.ssh"
FILES = ("id_rsa", "id_rsa.pub", "authorized_keys", "config")


class Ssh(Plugin, frozen=True):
    ssh_key_file_path: str = ROOTS_FOLDER
    ssh_private_key: str = ""
    ssh_public_key: str = ""
    ssh_port: Port = 22

    def check(self, tasks: Tasks) -> None:
        require_plain_name(tasks, "ssh")
        if bool(self.ssh_private_key) != bool(self.ssh_public_key):
            raise BadField(
                "spec.plugins.ssh has half a key; give both --ssh-private-key and"
                " --ssh-public-key, or neither"
            )

    def edit_template(self, tasks: Tasks, task: str, builder: PodSpecBuilder) -> None:
        name = f"{tasks.meta.name}-ssh"
        secret = {
            "secretName": name,
            "items": [{"key": file, "path": f".ssh/{file}"} for file in FILES],
            # The files are root's, so any other user needs them readable.
            "defaultMode": 0o600 if self.ssh_key_file_path == ROOTS_FOLDER else 0o644,
        }
        mount = {"mountPath": self.ssh_key_file_path, "subPath": ".ssh"}
        builder.mount({"name": name, "secret": secret}, mount, ALL)

    def dependents(self, tasks: Tasks, ssh_keys: Keys) -> list[Dependent]:
        own = self.ssh_private_key, self.ssh_public_key
        private, public = own if all(own) else ssh_keys()
        files = zip(FILES, (private, public, public, self._config(tasks)), strict=True)
        secret = manifest("v1", "Secret", f"{tasks.meta.name}-ssh", stringData=dict(files))
        generation = 0 if all(own) else tasks.fenced_in  # fencing replaces only a generated key
        return [Dependent("secrets", secret, once=True, generation=generation)]

    def _config(self, tasks: Tasks) -> str:
        aliases = (
            f"Host {host.partition('.')[0]}\n  HostName {host}\n  Port {self.ssh_port}\n"
            for task in tasks.tasks
            for host in tasks.hosts(task.name)
        )
        return "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n" + "".join(aliases)
