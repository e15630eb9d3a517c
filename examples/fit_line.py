"""Fit a line by data-parallel gradient descent, with nothing but the standard library.

    muster run --local --nodes 2 -- python examples/fit_line.py

Each rank has only the points of its own range of x. At every step the ranks average their gradients
through rank 0. PyTorch's DistributedDataParallel averages those of far larger models.
"""

import json
import os
import random
import socket
import time

RANK = int(os.environ.get("RANK", "0"))
WORLD_SIZE = int(os.environ.get("WORLD_SIZE", "1"))
FIRST = (os.environ.get("MASTER_ADDR", "127.0.0.1"), int(os.environ.get("MASTER_PORT", "29500")))
POINTS, STEPS, RATE = 1000, 60, 0.4


def meet():
    """Connect the ranks. Rank 0 gets a connection to every other rank, and they get one to it."""
    deadline = time.monotonic() + 120
    while True:
        try:
            if RANK > 0:
                return [socket.create_connection(FIRST).makefile("rw")]
            with socket.create_server(FIRST, backlog=WORLD_SIZE) as server:
                return [server.accept()[0].makefile("rw") for _ in range(WORLD_SIZE - 1)]
        except OSError:  # rank 0 is not listening yet, or its name is not yet in DNS
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def average(values, peers):
    """Return the mean of all ranks' values. Every rank must call this, and gets the same result."""
    if RANK > 0:
        print(json.dumps(values), file=peers[0], flush=True)
        return json.loads(peers[0].readline())
    rows = [values, *(json.loads(peer.readline()) for peer in peers)]
    means = [sum(column) / WORLD_SIZE for column in zip(*rows, strict=True)]
    for peer in peers:
        print(json.dumps(means), file=peer, flush=True)
    return means


def main():
    chance = random.Random(RANK)
    low, high = (2 * edge / WORLD_SIZE - 1 for edge in (RANK, RANK + 1))
    xs = [chance.uniform(low, high) for _ in range(POINTS)]
    points = [(x, 3 * x + 2 + chance.gauss(0, 0.05)) for x in xs]
    print(f"rank {RANK} of {WORLD_SIZE} has {POINTS} points with x from {low:.2f} to {high:.2f}")

    peers, slope, intercept = meet(), 0.0, 0.0
    for step in range(STEPS):
        errors = [(x, slope * x + intercept - y) for x, y in points]
        own = [
            sum(error**2 for _, error in errors) / POINTS,
            sum(2 * error * x for x, error in errors) / POINTS,
            sum(2 * error for _, error in errors) / POINTS,
        ]
        loss, by_slope, by_intercept = average(own, peers)
        slope, intercept = slope - RATE * by_slope, intercept - RATE * by_intercept
        if RANK == 0 and step % 10 == 0:
            print(f"step {step:2}: loss {loss:.4f}")
    print(f"result: y = {slope:.1f}x + {intercept:.1f}")


if __name__ == "__main__":
    main()
