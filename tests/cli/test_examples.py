"""The manual's `muster run` and `kubectl` lines, as a reader would paste them."""

import os
import re
import shutil

from tests.cli.shell import ROOT, Shell, environment
from tests.support.manifests import flavor, manifest, priority_class
from tests.support.training import pytorch_job

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The way back from a take-over needs Kueue, and is run by tests/migration.
TEXT = "\n".join(page.read_text() for page in PAGES if page.name != "moving.md")
LINES = dict.fromkeys(
    re.findall(r"(?m)^(?:    )?((?:muster run|kubectl) .*)$", TEXT.replace("\\\n", ""))
)
(UP,) = re.findall(r"(?m)^    (muster up .*)$", TEXT)
# What the manual supposes that its reader has.
FILES = {
    "history-url.txt": "postgresql:///muster",
    "report.py": "",
    "train.py": "",
    "train.sbatch": "#!/bin/sh\n#SBATCH --nodes=1\n",
}


async def test_each_succeeds(programs, tmp_path):
    folder = tmp_path / "project"
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    env = environment(tmp_path, programs) | {"WANDB_API_KEY": "key"}
    env["PATH"] += f"{os.pathsep}{programs}"
    sh = Shell(env, folder, program=("sh", "-c"))
    try:
        await sh.ok(UP)
        env["KUBECONFIG"] = f"{env['MUSTER_HOME']}/kubeconfig"
        spoken_of = (
            *(manifest("v1", "Namespace", name) for name in ("research", "muster-system")),
            flavor("a100"),
            priority_class("urgent", 1),
            pytorch_job(run={"suspend": True}),
        )
        for each in spoken_of:
            await sh.ok(f"kubectl create -f {sh.manifest(each)}")
        await sh.ok("kubectl -n muster-system create deployment muster --image none --replicas 0")
        assert len(LINES) > 10
        for line in (each for each in LINES if "resume_ddp" not in each):  # tests/real runs that
            await sh.ok(line)
    finally:
        await sh.close()
        await sh.ok("muster down --delete")
