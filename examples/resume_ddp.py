"""Train a small network with PyTorch's DistributedDataParallel, and survive the loss of a machine.

    pip install torch numpy
    muster run --local --nodes 2 -- python examples/resume_ddp.py checkpoint.pt --pause 0.1

Delete one of its pods as it runs. Muster starts every rank again, they load the checkpoint, and the
digest of the final weights is that of an undisturbed run. That takes three things:

- The checkpoint is stored where every node can read it, and includes the optimizer's state.
- The checkpoint is replaced atomically, so a rank that dies while saving leaves the last one whole.
- A batch depends only on its step and its rank, so a repeated step sees the same data.
"""

import argparse
import hashlib
import os
import time
from pathlib import Path

import torch
from torch import distributed, nn

FEATURES, BATCH, STEPS, SAVE_EVERY = 8, 64, 400, 20
ATTEMPT = os.environ.get("MUSTER_ATTEMPT", "1")


def batch(step):
    seed = step * distributed.get_world_size() + distributed.get_rank()
    inputs = torch.randn(BATCH, FEATURES, generator=torch.Generator().manual_seed(seed))
    return inputs, inputs.sin().sum(dim=1, keepdim=True)


def load(path, model, optimizer):
    """Restore the checkpoint, if there is one, and return how many steps are done.

    Rank 0 reads it for all ranks, because a network file system may show them different versions.
    """
    shared = [torch.load(path) if distributed.get_rank() == 0 and path.exists() else None]
    distributed.broadcast_object_list(shared)
    if (saved := shared[0]) is None:
        return 0
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"]


def save(path, model, optimizer, step):
    draft = path.with_name(f"{path.name}.attempt-{ATTEMPT}")
    with draft.open("wb") as file:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def digest(model):
    weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
    return hashlib.sha256(repr(weights).encode()).hexdigest()[:16]


def train(checkpoint, pause):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(FEATURES, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    done = load(checkpoint, model, optimizer)
    print(f"attempt {ATTEMPT} starts after step {done}")

    parallel = nn.parallel.DistributedDataParallel(model)
    for step in range(done + 1, STEPS + 1):
        inputs, targets = batch(step)
        loss = nn.functional.mse_loss(parallel(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if distributed.get_rank() == 0 and step % SAVE_EVERY == 0:
            save(checkpoint, model, optimizer, step)
            print(f"saved step {step}, loss {loss.item():.4f}")
        time.sleep(pause)
    print(f"final weights: {digest(model)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkpoint", type=Path, help="a file that outlasts any one node")
    parser.add_argument("--pause", type=float, default=0, help="seconds after each step")
    options = parser.parse_args()

    torch.set_num_threads(1)  # so that sums round the same way on machines with any number of cores
    distributed.init_process_group("gloo")
    train(options.checkpoint, options.pause)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
