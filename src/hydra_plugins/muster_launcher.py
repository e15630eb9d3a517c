"""`hydra/launcher=submitit_muster`: Hydra's Slurm launcher, with the same settings, on muster."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from importlib.util import find_spec
from typing import Any

# Every Hydra application imports this module, whether or not it has the launcher for submitit.
if find_spec("hydra_plugins.hydra_submitit_launcher"):
    from hydra.core.config_store import ConfigStore
    from hydra.core.utils import JobReturn
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf, SlurmQueueConf
    from hydra_plugins.hydra_submitit_launcher.submitit_launcher import BaseSubmititLauncher

    @dataclass
    class MusterQueueConf(SlurmQueueConf):
        """Each further setting is the option of `muster.submit` that has its name."""

        _target_: str = f"{__name__}.MusterLauncher"
        image: str | None = None
        volume: list[str] = field(default_factory=list)
        workdir: str | None = None
        queue: str | None = None
        priority: str | None = None
        gpus: str | None = None
        cpu: str | None = None
        env: list[str] = field(default_factory=list)
        env_file: list[str] = field(default_factory=list)
        secret: list[str] = field(default_factory=list)
        grace: str | None = None
        namespace: str | None = None
        local: bool = False
        kubeconfig: str | None = None
        context: str | None = None

    class MusterLauncher(BaseSubmititLauncher):
        _EXECUTOR = "muster"

        def __init__(self, **params: Any) -> None:
            super().__init__(**params)
            shared = {each.name for each in fields(BaseQueueConf)} | {"max_num_timeout"}
            slurms = {each.name for each in fields(SlurmQueueConf)} - shared
            self.params["slurm"] = {n: self.params.pop(n) for n in slurms & self.params.keys()}

        def launch(
            self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
        ) -> Sequence[JobReturn]:
            import cloudpickle

            cloudpickle.register_pickle_by_value(sys.modules[__name__])  # an image may lack it
            return super().launch(job_overrides, initial_job_idx)

    ConfigStore.instance().store(
        group="hydra/launcher", name="submitit_muster", node=MusterQueueConf(), provider="muster"
    )
