"""Times commands, and prints each figure as a table row beside its target."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
TOOLS = Path(os.environ.get("HPCDOCTOR_LAB", Path.home() / ".cache/hpcdoctor-lab"))
BINARY = Path(os.environ["HPCDOCTOR_BINARY"]).resolve()
LMOD = "/usr/share/lmod/lmod/libexec/lmod"
FILE_CALLS = "%file,%stat,%fstat,getdents64,read,pread64,close"
# In front of a command, it makes each call take a millisecond, which is what Lustre feels like.
SLOWLY = f"strace -fqq --seccomp-bpf -o /dev/null -e trace={FILE_CALLS} -e inject={FILE_CALLS}:delay_enter=1000"


class Bench:
    """Commands run in a scratch folder with `hpcdoctor` on `PATH`. Timed ones run without a shell."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.missed = 0
        self.env = {"PATH": f"{BINARY.parent}:/usr/bin:/bin:/usr/sbin", "HOME": str(scratch), "LC_ALL": "C"}

    @contextmanager
    def apart(self) -> Iterator["Bench"]:
        """A scratch folder and an environment for one input alone."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            yield Bench(Path(scratch))

    def write(self, name: str, text: str) -> None:
        (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (self.scratch / name).write_text(text)

    def sh(self, script: str) -> str:
        """Runs set-up in bash, and returns its output."""
        command = ["bash", "-euc", script]
        return subprocess.run(
            command, cwd=self.scratch, env=self.env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def seconds(self, command: str, runs: int | None = None, statuses: tuple[int, ...] = (0, 1)) -> float:
        """The median wall time with a warm page cache. Without `runs`, as many as fit in a fifth of a second."""
        runs = runs or min(max(int(0.2 / self.seconds(command, 1, statuses)), 2), 30)
        results = self.scratch / "hyperfine.json"
        # Output goes to a pipe, since some tools stop early when they write to /dev/null.
        options = ["-Ni", "--output=pipe", f"--warmup={(runs + 8) // 10}", f"--runs={runs}", f"--export-json={results}"]
        subprocess.run(
            ["hyperfine", *options, command], cwd=self.scratch, env=self.env, check=True, capture_output=True
        )
        result = json.loads(results.read_text())["results"][0]
        if not set(result["exit_codes"]) <= set(statuses):
            raise RuntimeError(f"`{command}` ended with status {result['exit_codes']}")
        return float(result["median"])

    def versus(self, work: str, ours: str, peer_name: str, peer: str, at_least: float | None, runs: int = 20) -> None:
        """Without `at_least`, the peer does other work and is shown for scale."""
        mine, theirs = self.seconds(ours, runs), self.seconds(peer, runs)
        met = at_least is None or theirs / mine >= at_least
        target = f"{at_least:g}x" if at_least else ""
        self.row(work, duration(mine), f"{peer_name} {duration(theirs)}", f"{theirs / mine:.1f}x", target, met=met)

    def within(self, work: str, ours: str, limit: float | None, runs: int = 20) -> None:
        """`limit` is in seconds."""
        mine = self.seconds(ours, runs)
        self.row(work, duration(mine), "", "", duration(limit) if limit else "", met=limit is None or mine <= limit)

    def memory(self, work: str, ours: str, megabytes: int) -> None:
        """Peak resident memory. `ours` is run by bash, so it may redirect its input."""
        self.sh(f"/usr/bin/time -qf %M -o peak {ours} >/dev/null || [ $? = 1 ]")
        peak = int((self.scratch / "peak").read_text()) / 1024
        self.row(f"{work}, peak memory", f"{peak:.0f} MB", "", "", f"{megabytes} MB", met=peak <= megabytes)

    def row(self, *cells: str, met: bool) -> None:
        """The last cell is the target."""
        self.missed += not met
        print(f"| {' | '.join(cells)}{'' if met else ', **missed**'} |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
