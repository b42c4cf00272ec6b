"""Every command in every format: on a small input, a usual one and one ten times as large, and on a slow file system."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from bench import inputs
from bench.harness import LMOD, SLOWLY, Bench, duration

COLUMNS = ["Command", "Input", "Text", "Slowest other format", "Peer", "Result", "With 1 ms a call", "Target"]
FINDINGS = ("json", "sarif", "markdown")
RIPGREP = "rg -c --regex-size-limit 1G --dfa-size-limit 1G -f patterns job.out"
# Ten times the input may take this many times as long.
MOST_GROWTH = 15


@dataclass
class Case:
    command: str
    make: Callable[[Bench, int], None]
    unit: str
    small: int
    usual: int
    formats: tuple[str, ...] = FINDINGS
    peer_name: str = ""
    peer: str = ""
    # Without it the peer does other work, and is shown for scale.
    at_least: float | None = None


CASES = [
    Case("check app", inputs.program, "libraries", 3, 40, FINDINGS, "`ldd -r`", "ldd -r app", 2),
    Case("deps app", inputs.program, "libraries", 3, 40, ("json", "ldd"), "`ldd -r`", "ldd -r app", 2),
    Case("check bin", inputs.install_tree, "programs", 3, 50, FINDINGS, "`ldd -r`", "sh -c 'ldd -r bin/*'", 2),
    Case("check", inputs.environment, "modules", 3, 40),
    Case("check job.sh", inputs.job_script, "steps", 1, 20, FINDINGS, "ShellCheck", "shellcheck job.sh"),
    Case("check build", inputs.build_folder, "commands", 10, 2000),
    Case("check src", inputs.fortran, "modules", 1, 200),
    Case("check train.py", inputs.python_project, "modules", 3, 500, FINDINGS, "importing", "python3 train.py", 2),
    Case("check image.sqsh --exec /usr/bin/ls", inputs.image, "files", 50, 5000, FINDINGS, "`unsquashfs -l`", "unsquashfs -l image.sqsh"),
    Case("explain job.out", inputs.log, "lines", 100, 100_000, FINDINGS, "ripgrep", RIPGREP, 2),
    Case("explain job.out --good good.out", inputs.log, "lines", 100, 100_000, FINDINGS, "ripgrep", RIPGREP),
    Case("inspect libkernels.so", inputs.gpu_library, "objects", 1, 100, ("json", "markdown"), "roc-obj-ls", "roc-obj-ls libkernels.so", 2),
    Case("solve cce rocm pkg3 --no-load", inputs.module_site, "modulefiles", 40, 200, FINDINGS, "`module spider`", f"{LMOD} bash --ignore_cache -t spider", 2),
    Case("snapshot app", inputs.program, "libraries", 3, 40, ("json",)),
    Case("diff a.json b.json", inputs.two_snapshots, "libraries", 3, 40),
    Case("run -- sh -c 'cat job.out; exit 1'", inputs.log, "lines", 100, 100_000),
    Case("report job.out app -o -", inputs.failed_job, "lines", 100, 100_000, ("markdown",)),
    Case("nodes", inputs.allocation, "nodes", 4, 500),
    Case("probe headers src -I include", inputs.sources, "sources", 3, 200, FINDINGS, "grep", "grep -rhoE 'cxil?_[a-z_0-9]+' src"),
    Case("reduce --no-cvise -- clang-19 -c crash.c", inputs.crash, "functions", 10, 1000, ("json",)),
    Case("rules --rules site", inputs.site_rules, "site rules", 1, 50, ("json", "markdown")),
]  # fmt: skip


def run(bench: Bench) -> None:
    """`SWEEP` is a regular expression that picks the commands."""
    for case in CASES:
        if re.search(os.environ.get("SWEEP", ""), case.command):
            measure(bench, case, case.small, None)
            usual = measure(bench, case, case.usual, None)
            measure(bench, case, 10 * case.usual, usual * MOST_GROWTH)


def measure(bench: Bench, case: Case, size: int, limit: float | None) -> float:
    with bench.apart() as own:
        case.make(own, size)
        verb, _, rest = case.command.partition(" ")
        ours = own.seconds(f"hpcdoctor {case.command}")
        others = {name: own.seconds(f"hpcdoctor {verb} --format {name} {rest}") for name in case.formats}
        slowest = max(others, key=others.__getitem__)
        theirs = own.seconds(case.peer) if case.peer else None
        slow = ""
        if size == case.usual:
            slowed = own.seconds(f"{SLOWLY} hpcdoctor {case.command}", runs=1)
            slow = duration(slowed)
            slow += f", {own.seconds(f'{SLOWLY} {case.peer}', runs=1) / slowed:.1f}x" if case.peer else ""
    worst = max(ours, others[slowest])
    met = (limit is None or worst <= limit) and not (theirs and case.at_least and theirs / worst < case.at_least)
    bench.row(
        f"`{case.command}`" if size == case.small else "",
        f"{size:,} {case.unit}",
        duration(ours),
        f"{slowest} {duration(others[slowest])}",
        f"{case.peer_name} {duration(theirs)}" if theirs else "",
        f"{theirs / ours:.1f}x" if theirs else "",
        slow,
        ", ".join(filter(None, [f"{case.at_least:g}x" if case.at_least else "", "linear" if limit else ""])),
        met=met,
    )
    return worst
