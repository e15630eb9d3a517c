"""The entry point, and those of Slurm's commands that only answer or refuse."""

from __future__ import annotations

import os
import sys

from . import node, srun, wire


def main() -> int:
    command, *arguments = sys.argv[1:]
    if command == "node":
        return node.main(arguments)
    if command == "srun":
        return srun.main(arguments)
    if command != "scontrol":
        wire.fail_job(f"a job cannot run {command}; chain jobs with --after-ok, or use --array")
    return _scontrol(arguments)


def _scontrol(arguments: list[str]) -> int:
    env, words = os.environ, [word for word in arguments if not word.startswith("-")]
    verb, what = [*words, "", ""][:2]
    if verb == "show" and what.startswith("hostn"):
        print("\n".join((words[2] if words[2:] else env["SLURM_JOB_NODELIST"]).split(",")))
    elif verb == "show" and what.startswith("job"):
        fields = {"JobId": "JOB_ID", "JobName": "JOB_NAME", "NodeList": "JOB_NODELIST"}
        print(" ".join(f"{field}={env[f'SLURM_{name}']}" for field, name in fields.items()))
    elif verb == "requeue":
        wire.fail_job(
            "scontrol requeue ends this attempt. The job goes back in line if it has"
            " --requeue-on-timeout, and has had its --signal."
        )
    else:
        wire.fail_job(f"`scontrol {' '.join(arguments)}` is not supported; remove it")
    return 0
