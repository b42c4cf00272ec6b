"""`snapshot`, `diff`, and what `run` costs a job."""

from bench.harness import Bench, duration

SOURCE = "#include <mpi.h>\nint main(int argc, char **argv) { return argc > 1 && MPI_Init(0, 0); }"
GIGABYTES = 2


def run(bench: Bench) -> None:
    (bench.scratch / "app.c").write_text(SOURCE)
    bench.sh("mpicc.mpich app.c -o app; hpcdoctor snapshot app -o old.json")
    bench.within("snapshot of the node", "hpcdoctor snapshot -o new.json", 0.05)
    bench.within("snapshot with an MPI program", "hpcdoctor snapshot app -o new.json", 0.05)
    bench.within("check for a recorded node", "hpcdoctor check app --snapshot old.json", None)
    bench.within("diff with now", "hpcdoctor diff old.json", None)

    for name, command in [("true", "true"), ("an MPI program", "./app")]:
        added = bench.seconds(f"hpcdoctor run -- {command}") - bench.seconds(command)
        bench.row(f"run adds, to {name}", duration(added), "", "", "50 ms", met=added <= 0.05)

    lines = (
        f"{step % 64}: step {step} time {step / 7:.5f} residual {1 / (step + 1):.6e} iterations {step % 23}\n"
        for step in range(1_500_000)
    )
    log = bench.scratch / "output"
    log.write_text("".join(lines))
    copies = GIGABYTES * 10**9 // log.stat().st_size
    printing = "cat" + " output" * copies
    gigabytes = copies * log.stat().st_size / 1e9
    alone, rate = (gigabytes / bench.seconds(f"{front}{printing}", runs=3) for front in ["", "hpcdoctor run -- "])
    bench.row("run passes output", f"{rate:.2f} GB/s", f"without it {alone:.2f} GB/s", "", "1 GB/s", met=rate >= 1)
    # The figure counts only if the scan kept up: an error in the middle must be found.
    failing = f"{printing}; echo write: Disk quota exceeded; {printing}; exit 1"
    said = bench.sh(f"hpcdoctor run -- sh -c '{failing}' 2>said | wc -c; cat said")
    has_all = "io/quota" in said and "too fast" not in said
    bench.row("run scans all of it", "yes" if has_all else "no", "", "", "yes", met=has_all)
