"""Runs the benchmarks of the named areas, or of all, and prints a Markdown table for each."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from bench import areas
from bench.harness import Bench


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(areas.__path__)]
    wanted = sys.argv[1:] or known
    if not set(wanted) <= set(known):
        print(f"the areas are: {' '.join(known)}", file=sys.stderr)
        return 2
    missed = 0
    for area in wanted:
        module = importlib.import_module(f"bench.areas.{area}")
        columns = getattr(module, "COLUMNS", ["Work", "hpcdoctor", "Peer", "Result", "Target"])
        print(f"\n### {area}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
        with tempfile.TemporaryDirectory(prefix="bench") as scratch:
            bench = Bench(Path(scratch))
            module.run(bench)
            missed += bench.missed
    return 1 if missed else 0


sys.exit(main())
