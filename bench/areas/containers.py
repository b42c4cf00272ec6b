"""`check` on a 2 GB image, against unpacking it and running `ldd -r` inside."""

import time

from bench.harness import REPOSITORY, TOOLS, Bench, duration

HELPERS = REPOSITORY / "crates/hpcdoctor/tests/containers/images.sh"
PROGRAM = "/usr/bin/gdb"


def build(bench: Bench) -> None:
    """Real programs and 100,000 small files, compressed with gzip, and 2 GB of ballast.

    The ballast is stored as it is, which keeps the build short and can only make unpacking faster.
    """
    for package in range(1000):
        folder = bench.scratch / f"tree/opt/package-{package}"
        folder.mkdir(parents=True)
        for module in range(100):
            (folder / f"module_{module}.py").write_text(f"value = {package}, {module}\n")
    bench.sh(
        f"""
        source {HELPERS}; PATH=$PATH:{TOOLS}/apptainer/bin
        base img; add img {PROGRAM}
        echo '#include <mpi.h>
        int main() {{ MPI_Init(0, 0); return MPI_Finalize(); }}' | mpicc.mpich -xc - -o img/usr/bin/mpi-app
        command apptainer -s build --sandbox box img; mv tree/opt box
        mksquashfs box big.sqsh -quiet -no-progress -no-duplicates -action 'uncompressed@name(ballast)' \
            -p 'ballast f 644 0 0 head -c 2G /dev/urandom'
        command apptainer sif new big.sif
        command apptainer sif add big.sif big.sqsh --datatype 4 --partfs 1 --parttype 2 --partarch 2
        rm -rf big.sqsh box img
        """
    )


def run(bench: Bench) -> None:
    build(bench)
    offset = bench.sh("grep -aobm1 hsqs big.sif | head -1").split(":")[0].strip()
    start = time.monotonic()
    listed = bench.sh(
        f"""
        unsquashfs -q -n -o {offset} -d out big.sif
        bwrap --ro-bind out / --dev /dev --ro-bind /usr/bin/ldd /usr/bin/env /usr/bin/bash /usr/bin/env -r {PROGRAM}
        """
    )
    theirs = time.monotonic() - start
    bench.sh("rm -rf out")
    # A figure counts only if both sides found the same libraries.
    ours = bench.sh(f"hpcdoctor deps big.sif --exec {PROGRAM} --format ldd")
    if listed.count("=> /") != ours.count("=> /") or "not found" in listed:
        raise RuntimeError(f"the libraries differ:\n{listed}\n{ours}")
    bench.sh("hpcdoctor check big.sif --exec mpi-app | grep -q 'export APPTAINER_BIND='")

    for work, options in [("gdb", f" --exec {PROGRAM}"), ("binds for MPICH", " --exec mpi-app"), ("no program", "")]:
        mine = bench.seconds(f"hpcdoctor check big.sif{options}", runs=10)
        peer = f"unsquashfs and ldd -r {duration(theirs)}"
        bench.row(
            f"check a 2 GB image, {work}", duration(mine), peer, f"{theirs / mine:.0f}x", "10x", met=theirs / mine >= 10
        )
    bench.memory("check a 2 GB image", f"hpcdoctor check big.sif --exec {PROGRAM}", 200)
