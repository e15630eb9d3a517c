"""The executor, which submitit finds by its entry point."""

import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from submitit.auto.auto import AutoExecutor
from submitit.core import core, utils

# Muster's own options. Were one named as a parameter of Slurm's is, AutoExecutor would take that
# parameter from every script that gives it with no prefix, even on a Slurm cluster.
OPTIONS = {
    *("image", "volume", "workdir", "queue", "priority", "gpus", "cpu", "env", "env_file"),
    *("secret", "grace", "after_ok", "after_any", "namespace", "local", "kubeconfig", "context"),
}


class MusterExecutor(core.Executor):
    """Runs jobs on muster. It takes the parameters of `SlurmExecutor`, and those in `OPTIONS`."""

    def __init__(
        self, folder: str | Path, max_num_timeout: int | None = None, python: str | None = None
    ) -> None:
        super().__init__(folder)
        slurm = _for_slurm(AutoExecutor.__init__)
        self.max_num_timeout = (
            slurm.get("max_num_timeout", 3) if max_num_timeout is None else max_num_timeout
        )
        self.python = python or slurm.get("python")

    @classmethod
    def affinity(cls) -> int:
        return 0  # it is used only when it is asked for

    @classmethod
    def _valid_parameters(cls) -> set[str]:
        return {*OPTIONS, "slurm"}

    def _internal_update_parameters(self, **kwargs: Any) -> None:
        slurm = _for_slurm(AutoExecutor._internal_update_parameters) | kwargs.pop("slurm", {})
        for given in (kwargs, slurm):  # as under Slurm, its own spelling wins
            self.parameters.update(_in_slurms_words(given))

    def _internal_process_submissions(
        self, delayed_submissions: list[utils.DelayedSubmission]
    ) -> list[core.Job[Any]]:
        # Every script that uses submitit imports this module, so it imports no more until now.
        from muster.sdk.submitit_plugin.submitting import Settings, submit_all

        slurm = {name: value for name, value in self.parameters.items() if name not in OPTIONS}
        options = {name: value for name, value in self.parameters.items() if name in OPTIONS}
        settings = Settings(self.folder, slurm, options, self.max_num_timeout, self.python)
        return submit_all(settings, delayed_submissions)


def _in_slurms_words(given: dict[str, Any]) -> dict[str, Any]:
    names = {"name": "job_name", "timeout_min": "time", "tasks_per_node": "ntasks_per_node"}
    words = {
        names.get(name, name): value for name, value in given.items() if value not in (None, [])
    }
    if "mem_gb" in words:
        words["mem"] = f"{words.pop('mem_gb')}G"
    return words


def _for_slurm(method: Callable[..., None]) -> dict[str, Any]:
    """The `slurm_` arguments of the call of this method of AutoExecutor's that led here, if any.

    It hands an executor only the arguments that have its own prefix, and drops the rest in silence.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    caller = next((frame for frame in frames if frame.f_code is method.__code__), None)
    given = caller.f_locals["kwargs"] if caller else {}
    return {k.removeprefix("slurm_"): v for k, v in given.items() if k.startswith("slurm_")}
