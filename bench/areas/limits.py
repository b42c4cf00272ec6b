"""An input past each limit is refused within a second, under a cap of 1 GB on the address space."""

import time

from bench.harness import REPOSITORY, Bench, duration

MOST_SECONDS = 1


def run(bench: Bench) -> None:
    timed = []
    for line in (REPOSITORY / "bench/limits.tsv").read_text().splitlines()[1:]:
        said, command, make = line.split("\t")
        with bench.apart() as own:
            own.sh(make)
            started = time.monotonic()
            answer = own.sh(f"ulimit -v 1000000; {command} 2>&1 || [ $? -le 2 ]")
            timed.append((time.monotonic() - started, said))
        if said not in " ".join(answer.split()):
            raise RuntimeError(f"`{command}` does not say `{said}`:\n{answer}")
    for place, (seconds, said) in enumerate(sorted(timed, reverse=True)):
        if place == 0 or seconds > MOST_SECONDS:
            work = f"The slowest of {len(timed)} refusals ({said})"
            bench.row(work, duration(seconds), "", "", duration(MOST_SECONDS), met=seconds <= MOST_SECONDS)
