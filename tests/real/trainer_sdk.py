"""What a user of Kubeflow's SDK writes. It prints what the SDK says, as JSON."""

import json
import sys

from kubeflow.trainer import CustomTrainer, TrainerClient, options


def add_up_ranks():
    import os

    import torch
    from torch import distributed

    distributed.init_process_group("gloo")
    total = torch.tensor(distributed.get_rank() + 1)
    distributed.all_reduce(total)
    print(f"rank {os.environ['RANK']} has {total.item()}")
    distributed.destroy_process_group()


def with_affinity(affinity):
    pod = options.PodTemplatePatch(spec=options.PodSpecPatch(affinity=affinity))
    job = options.JobTemplatePatch(spec=options.JobSpecPatch(template=pod))
    spec = options.JobSetSpecPatch([options.ReplicatedJobPatch("node", job)])
    template = options.JobSetTemplatePatch(spec=spec)
    return options.RuntimePatch(options.TrainingRuntimeSpecPatch(template))


def main(image, affinity):
    client = TrainerClient()
    trainer = CustomTrainer(add_up_ranks, image=image, num_nodes=2)
    name = client.train(trainer=trainer, options=[with_affinity(json.loads(affinity))])
    states = []
    client.wait_for_job_status(
        name, timeout=400, polling_interval=1, callbacks=[lambda job: states.append(job.status)]
    )
    (job,) = client.list_jobs()
    said = {
        "runtimes": {each.name: each.trainer.command[0] for each in client.list_runtimes()},
        "states": states,
        "pods": {step.name: step.pod_name for step in job.steps},
        "logs": {step.name: list(client.get_job_logs(name, step.name)) for step in job.steps},
    }
    print(json.dumps(said))


if __name__ == "__main__":
    main(*sys.argv[1:])
