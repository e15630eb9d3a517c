"""A sweep over learning rates with PyTorch, and its evaluation. The tutorial runs both.

    python examples/sweep.py train FOLDER       as one member of `muster run --array 0-19`
    python examples/sweep.py evaluate FOLDER    names the member that did best

Member 0 has so high a rate that it diverges, and member 19 so low a one that it takes long. A
member that is told to stop saves a checkpoint, and goes on from there in its next attempt.
"""

import argparse
import os
import signal
import sys
import threading
from pathlib import Path

# Before the slow import of PyTorch, or an early signal would end the process.
STOP = threading.Event()
for warning in (signal.SIGUSR1, signal.SIGTERM):  # of the time limit, and of a preemption
    signal.signal(warning, lambda *_: STOP.set())

import torch  # noqa: E402

RATES = (5, *(round(0.95 - 0.05 * step, 2) for step in range(18)), 0.04)
STEPS_PER_EPOCH, GOOD_ENOUGH = 5, 0.005


def points(seed):
    torch.manual_seed(seed)
    x = torch.rand(1000, 1) * 2 - 1
    return x, 3 * x + 2 + 0.05 * torch.randn(1000, 1)


def loss_of(model, x, y):
    return torch.nn.functional.mse_loss(model(x), y)


def train(folder, pause):
    member = int(os.environ["MUSTER_ARRAY_INDEX"])
    checkpoint, rate = folder / f"{member}.pt", RATES[member]
    (x, y), model, epoch = points(seed=0), torch.nn.Linear(1, 1), 0
    print(f"learning rate {rate}")
    if checkpoint.exists():
        epoch, weights = torch.load(checkpoint)
        model.load_state_dict(weights)
        print(f"resumed after epoch {epoch}")

    while True:
        for _ in range(STEPS_PER_EPOCH):
            model.zero_grad()
            (loss := loss_of(model, x, y)).backward()
            for weight in model.parameters():
                weight.data -= rate * weight.grad
        epoch += 1
        print(f"epoch {epoch}: loss {loss.item():.4f}")
        if not loss.isfinite():
            raise FloatingPointError("the loss has diverged")
        if loss < GOOD_ENOUGH or STOP.wait(pause):
            break

    folder.mkdir(parents=True, exist_ok=True)
    torch.save((epoch, model.state_dict()), draft := checkpoint.with_suffix(".draft"))
    draft.replace(checkpoint)  # in one step, so that a kill cannot leave half a checkpoint
    print(f"saved after epoch {epoch}")
    if loss >= GOOD_ENOUGH:
        sys.exit("stopped before the end")  # with 0 the job would have succeeded


def evaluate(folder):
    (x, y), model, losses = points(seed=1), torch.nn.Linear(1, 1), {}
    for checkpoint in folder.glob("*.pt"):
        model.load_state_dict(torch.load(checkpoint)[1])
        losses[int(checkpoint.stem)] = loss_of(model, x, y).item()
    best = min(losses, key=losses.get)
    print(f"of {len(losses)} models, member {best} has the lowest loss: {losses[best]:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("step", choices=["train", "evaluate"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pause", type=float, default=1, help="seconds that an epoch takes")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.step == "train":
        train(options.folder, options.pause)
    else:
        evaluate(options.folder)
