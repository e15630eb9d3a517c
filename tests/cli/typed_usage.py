"""What a user's type checker makes of `muster.submit`. mypy checks this file, and nothing runs it.

A `type: ignore` that is not needed is an error, so each one shows that a mistake is caught.
"""

from typing import assert_type

import muster


def train(lr: float, name: str) -> dict[str, float]:
    return {name: lr}


def right() -> None:
    job = muster.submit(train, 0.1, "loss", gpus=1, env={"SEED": 1})
    assert_type(job.result(), dict[str, float])
    assert_type(job.results(), list[dict[str, float]])
    assert_type(muster.submit(train, 0.1, "loss", array="0-3")[0].result(), dict[str, float])
    assert_type(muster.submit(["python", "evaluate.py"], after_ok=job), muster.Job[None])
    assert_type(job.wait().exit_code, int | None)


def wrong() -> None:
    muster.submit(train, "fast", "loss")  # type: ignore[arg-type, call-arg]
    muster.submit(["true"], gpu=1)  # type: ignore[call-overload]
    muster.submit(["true"], nodes="2")  # type: ignore[call-overload]
    muster.sumbit(["true"])  # type: ignore[attr-defined]
