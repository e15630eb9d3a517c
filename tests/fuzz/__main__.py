"""Feed mutated inputs to a reader, with limits on memory and on the time for each input.

`python -m tests.fuzz stored_object 0 100000` runs those seeds, and prints each distinct failure.
"""

import argparse
import logging
import random
import resource
import signal
import sys
import traceback

from tests.fuzz.targets import TARGETS

MOST_MEMORY = 2**30
MOST_SECONDS = 10  # of CPU for one input, where the usual one takes milliseconds


class TooSlow(BaseException):
    """A BaseException, so that no `except Exception` in a reader hides it."""


def interrupt(*_):
    raise TooSlow


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--seconds", type=float, default=MOST_SECONDS)
    options, places = parser.parse_args(), set()
    logging.getLogger("muster").addHandler(logging.NullHandler())
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    signal.signal(signal.SIGVTALRM, interrupt)
    for seed in range(options.first, options.end):
        signal.setitimer(signal.ITIMER_VIRTUAL, options.seconds)
        try:
            TARGETS[options.target](random.Random(seed))
        except (Exception, TooSlow) as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name != "interrupt"]
            if (place := (type(error), frames[-1].filename, frames[-1].lineno)) not in places:
                places.add(place)
                way = " < ".join(f"{f.name}:{f.lineno}" for f in reversed(frames[-7:]))
                print(f"seed {seed}: {ascii(error)[:200]}\n    {way}", flush=True)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return bool(places)


sys.exit(main())
