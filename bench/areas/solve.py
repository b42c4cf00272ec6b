"""`solve` on sites of Lua modulefiles, against Lmod's own search."""

from pathlib import Path

from bench.harness import LMOD, Bench

COMPILERS = ["cce/16.0.1", "cce/17.0.1", "cce/18.0.1", "gcc/12.3"]
ROCMS = ["5.2.3", "5.7.1", "6.0.3", "6.2.4"]
MPICHS = ["8.1.27", "8.1.29", "8.1.31"]


def write_site(top: Path, files: int) -> None:
    """Half of the packages need only a compiler, and half MPI too. Each has two versions, and most need another."""

    def module(folder: str, name: str, *lines: str) -> None:
        path = top / folder / f"{name}.lua"
        path.parent.mkdir(parents=True, exist_ok=True)
        usual = [
            f'whatis("Description: {name}")',
            'local root = pathJoin("/sw", myModuleFullName())',
            'prepend_path("PATH", pathJoin(root, "bin"))',
            'prepend_path("LD_LIBRARY_PATH", pathJoin(root, "lib"))',
            f'setenv("{name.split("/")[0].upper().replace("-", "_")}_ROOT", root)',
        ]
        path.write_text("\n".join([*usual, *lines]) + "\n")

    module("core", "craype-accel-amd-gfx90a", 'setenv("CRAY_ACCEL_TARGET", "amd_gfx90a")')
    for version in ROCMS:
        module("core", f"rocm/{version}")
    for compiler in COMPILERS:
        module("core", compiler, 'family("compiler")', f'prepend_path("MODULEPATH", "{top}/compiler/{compiler}")')
        for version in MPICHS:
            module(
                f"compiler/{compiler}", f"cray-mpich/{version}", f'prepend_path("MODULEPATH", "{top}/mpi/{compiler}")'
            )
        for number in range(files // len(COMPILERS) // 2):
            needs = [f'depends_on("pkg{number // 8 * 2}/2.0")'] if number >= 8 else []
            for version in ["1.0", "2.0"]:
                module(f"{'mpi' if number % 2 else 'compiler'}/{compiler}", f"pkg{number}/{version}", *needs)


def run(bench: Bench) -> None:
    for files, at_least in [(200, 2), (5000, 10)]:
        top = bench.scratch / f"site{files}"
        write_site(top, files)
        bench.env |= {"LMOD_CMD": LMOD, "MODULEPATH": f"{top}/core", "XDG_CACHE_HOME": f"{top}/cache"}
        solve = f"hpcdoctor solve cce<18 rocm cray-mpich pkg{files // 8 - 2 | 1} --gpu gfx90a"
        bench.sh(solve.replace("<", r"\<") + " | grep -q 'Checked by loading it'")
        spider = f"{LMOD} bash --ignore_cache -t spider"
        work = f"`solve`, {files:,} Lua modulefiles"
        bench.versus(work, f"{solve} --no-load", "`module spider`", spider, at_least, runs=10)
        bench.within(f"{work}, with the proving load", solve, None, runs=5)
        cold = f"env XDG_CACHE_HOME=/dev/null {solve} --no-load"
        bench.versus(f"{work}, with no index yet", cold, "`module spider`", spider, None, runs=3)
    bench.sh(f"echo 'conflict(\"cce\")' >>{top}/core/rocm/6.2.4.lua")
    noticed = "rocm/6.0.3" in bench.sh("hpcdoctor solve cce rocm --no-load")
    bench.row(
        "`solve` after one modulefile is edited", "noticed" if noticed else "stale", "", "", "noticed", met=noticed
    )
