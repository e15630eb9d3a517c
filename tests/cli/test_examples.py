"""The manual's `muster run` and `kubectl` lines, as a reader would paste them."""

import os
import re
import shutil

from tests.cli.shell import ROOT, Shell, environment
from tests.support.manifests import flavor, priority_class
from tests.support.training import pytorch_job

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The way back from a take-over needs Kueue, and is run by tests/migration.
TEXT = "\n".join(page.read_text() for page in PAGES if page.name != "moving.md")
LINES = dict.fromkeys(re.findall(r"(?m)^(?:    )?((?:muster run|kubectl) .*)$", TEXT))
(UP,) = re.findall(r"(?m)^    (muster up .*)$", TEXT)


async def test_each_succeeds(programs, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = environment(tmp_path, programs)
    env["PATH"] += f"{os.pathsep}{programs}"
    sh = Shell(env, tmp_path, program=("sh", "-c"))
    try:
        await sh.ok(UP)
        env["KUBECONFIG"] = f"{env['MUSTER_HOME']}/kubeconfig"
        await sh.ok("kubectl create namespace research")
        for spoken_of in (
            flavor("a100"),
            priority_class("urgent", 1),
            pytorch_job(run={"suspend": True}),
        ):
            await sh.ok(f"kubectl create -f {sh.manifest(spoken_of)}")
        assert len(LINES) > 10
        for line in (each for each in LINES if "resume_ddp" not in each):  # tests/real runs that
            await sh.ok(line)
    finally:
        await sh.close()
        await sh.ok("muster down --delete")
