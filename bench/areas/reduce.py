"""`reduce` on a real crash of GCC 12, against C-Vise alone."""

import time

from bench.harness import REPOSITORY, Bench, duration

MOST_LINES = 29
TEST = "#!/bin/sh\ng++ -c peer.cpp 2>&1 | grep -q 'in expand_expr_real_1'\n"


def run(bench: Bench) -> None:
    bench.sh(f"cp {REPOSITORY}/crates/hpcdoctor/tests/reduce/sources/stencil.cpp .; g++ -E -P stencil.cpp >peer.cpp")
    before = int(bench.sh("wc -l <peer.cpp"))
    started = time.monotonic()
    bench.sh("hpcdoctor reduce --no-cvise -o small -- g++ -c stencil.cpp >/dev/null 2>&1 || [ $? = 1 ]")
    seconds = time.monotonic() - started
    ours = int(bench.sh("wc -l <small/crash.cpp"))
    # C-Vise gets twice the time, and the target is met if it is still the larger.
    (bench.scratch / "test.sh").write_text(TEST)
    bench.sh(f"chmod +x test.sh; TMPDIR=$PWD timeout {2 * seconds:.1f} cvise -n 2 ./test.sh peer.cpp &>/dev/null || :")
    theirs = int(bench.sh("wc -l <peer.cpp"))
    bench.row(
        f"`reduce --no-cvise`, {before:,} lines of C++",
        f"{ours} lines in {duration(seconds)}",
        f"C-Vise {theirs:,} lines in twice that time",
        "",
        f"under {MOST_LINES + 1} lines, 2x",
        met=ours <= MOST_LINES and ours < theirs,
    )
