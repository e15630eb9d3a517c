"""A real PostgreSQL on a Unix socket: the machine's own programs, or else Debian's packages.

With the fixture `postgres`, `postgres.new_database()` is the URL of an empty database.
"""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import pytest

from muster.local.child import die_with_parent
from tests.support import debian

USER, PASSWORD = "muster", "s3cret-of-the-tests"
PATIENCE = 120
SERVER = "usr/lib/postgresql/*/bin/postgres"
PACKAGE = "?name(^postgresql-[0-9]+$)"
BY_PASSWORD = "local all all scram-sha-256\nhost all all all scram-sha-256\n"
QUICK = {"fsync": "off", "shared_buffers": "16MB", "max_connections": 50}


class Postgres:
    def __init__(self, folder, settings, root):
        self._folder, self._settings, self._process = folder, settings, None
        self._as = {"cwd": folder, "preexec_fn": die_with_parent()}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            if root != Path("/"):  # root's cache is closed to other users
                root = _copy(root, folder / "programs")
        self._bin = max(root.glob(SERVER)).parent
        libraries = ":".join(map(str, root.glob("usr/lib/*-linux-gnu")))
        self._as["env"] = {"LC_ALL": "C", "LD_LIBRARY_PATH": libraries}
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        options = ["--no-sync", "--encoding=UTF8", "--pwfile=password"]
        command = [self._bin / "initdb", f"--username={USER}", *options, "data"]
        done = subprocess.run(command, capture_output=True, text=True, **self._as)
        assert done.returncode == 0, done.stderr
        (folder / "data/pg_hba.conf").write_text(BY_PASSWORD)

    @property
    def url(self):
        return f"postgresql://{USER}:{PASSWORD}@/postgres?host={self._folder}"

    def new_database(self):
        """It is a schema, which costs far less to make and to remove."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}&options=-csearch_path%3D{name}"

    def start(self):
        if self._process:
            return
        settings = {"listen_addresses": "", "unix_socket_directories": self._folder}
        flags = [f"--{name}={value}" for name, value in (settings | self._settings).items()]
        log = self._folder / "log"
        with log.open("a") as output:
            command = [self._bin / "postgres", "-D", "data", *flags]
            self._process = subprocess.Popen(command, stdout=output, stderr=output, **self._as)
        deadline = time.monotonic() + PATIENCE
        while True:
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url):
                return
            assert self._process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)

    def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)  # which also ends every session
            self._process.wait(PATIENCE)
            self._process = None

    @contextlib.contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers on them."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        processes = [*server.children(), server]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)


def _signal(processes, signum):
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.send_signal(signum)


def _copy(root, target):
    shutil.copytree(root / "usr", target / "usr", symlinks=True)
    subprocess.run(["chmod", "-R", "a+rX", target], check=True)
    return target


def programs(*, prefer_installed=True):
    """The root of a tree that has PostgreSQL where Debian puts it."""
    if prefer_installed and any(Path("/").glob(SERVER)):
        return Path("/")
    return debian.cached("postgresql", [PACKAGE], lambda staging: debian.unpack([PACKAGE], staging))


@contextlib.contextmanager
def running(settings=QUICK, root=None):
    # Not in pytest's folder, which other users cannot enter, and is too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="muster-pg-") as folder:
        server = Postgres(Path(folder), settings, root or programs())
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    """A test that stops it must start it again."""
    with running() as server:
        yield server
