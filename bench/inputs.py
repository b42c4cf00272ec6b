"""Inputs of any size for the sweep. Each is full of faults, so that the findings and their fixes are timed too."""

import json
import random

from bench.areas import explain, nodes, solve
from bench.harness import LMOD, REPOSITORY, Bench

SYMBOLS_EACH = 400


def program(bench: Bench, libraries: int) -> None:
    """`app` needs a chain of libraries in a dozen folders, and an old copy of the last one hides the right one."""
    for n in range(libraries):
        defined = (
            f".globl _ZN6part{n}4stepEi{i}\n_ZN6part{n}4stepEi{i}: jmp _ZN6part{n + 1}4stepEi{i}@PLT\n"
            for i in range(SYMBOLS_EACH)
        )
        text = "".join(defined)
        bench.write(f"{n}.s", text if n + 1 < libraries else text.replace("jmp", "ret #"))
    bench.sh(f"""
        mkdir -p old lib{{0..11}}; next=
        for n in $(seq {libraries - 1} -1 0); do
            as $n.s -o $n.o; ld -shared -soname libpart$n.so $n.o $next -o lib$((n % 12))/libpart$n.so
            next=lib$((n % 12))/libpart$n.so
        done
        as /dev/null -o none.o; ld -shared -soname libpart{libraries - 1}.so none.o -o old/libpart{libraries - 1}.so
        echo 'int main() {{}}' | gcc -xc - -xnone -Wl,--no-as-needed,--allow-shlib-undefined $next -o app 2>/dev/null
    """)
    bench.env["LD_LIBRARY_PATH"] = ":".join(
        f"{bench.scratch}/{name}" for name in ["old", *map("lib{}".format, range(12))]
    )


def install_tree(bench: Bench, programs: int) -> None:
    program(bench, 10)
    bench.sh(f"mkdir bin; tee bin/app{{1..{programs}}} <app >/dev/null")


def two_snapshots(bench: Bench, libraries: int) -> None:
    program(bench, libraries)
    bench.sh("LD_LIBRARY_PATH=${LD_LIBRARY_PATH#*:} hpcdoctor snapshot app -o a.json; hpcdoctor snapshot app -o b.json")


def environment(bench: Bench, modules: int) -> None:
    loaded = ["PrgEnv-cray", "cce/16.0.1", "rocm/5.2.3", "craype-accel-amd-gfx90a"]
    loaded += [f"package{n}/1.{n}" for n in range(modules)]
    bench.sh(f"for n in $(seq {modules}); do mkdir -p sw/$n/{{bin,lib}}; touch sw/$n/lib/lib$n.so; done")
    bench.env |= {f"EBROOTPACKAGE{n}": f"{bench.scratch}/sw/{n}" for n in range(modules)}
    bench.env |= {"LOADEDMODULES": ":".join(loaded), "MPICH_GPU_SUPORT_ENABLED": "1"}
    bench.env["LD_LIBRARY_PATH"] = ":".join(f"{bench.scratch}/sw/{n + 1}/lib" for n in range(modules))
    bench.env["PATH"] += "".join(f":{bench.scratch}/sw/{n + 1}/bin" for n in range(modules))


def job_script(bench: Bench, steps: int) -> None:
    """Every tenth step asks for too many nodes."""
    bench.sh("echo 'int main() {}' | gcc -xc - -o app")
    step = 'mkdir -p "run{n}"\nexport SEED=$(({n} * 7))\nsrun -N {nodes} ./app --seed "$SEED" >"run{n}/out" || exit 1\n'
    body = "".join(step.format(n=n, nodes=2 if n % 10 else 3) for n in range(steps))
    bench.write("job.sh", f"#!/bin/bash\n#SBATCH -N 2 -t 10\n{body}")


def build_folder(bench: Bench, commands: int) -> None:
    """The commands disagree on the GPU and on the ROCm."""

    def entry(n: int) -> dict[str, str]:
        flags = f"-I/opt/rocm-6.{n % 2}.0/include --offload-arch={'gfx90a' if n % 7 else 'gfx908'} -DUNIT={n}"
        return {"directory": str(bench.scratch), "file": f"k{n}.hip", "command": f"hipcc {flags} -c k{n}.hip -o k{n}.o"}

    bench.write("build/compile_commands.json", json.dumps([entry(n) for n in range(commands)], indent=1))


def fortran(bench: Bench, modules: int) -> None:
    for n in range(modules):
        loop = "subroutine s{i}()\n!$acc parallel loop\ndo i = 1, 9\n  q{n}(i) = i\nend do\nend subroutine\n"
        routines = "".join(loop.format(i=i, n=n) for i in range(20))
        head = f"module m{n}\nreal, allocatable :: q{n}(:)\n!$acc declare create(q{n})\ncontains\n"
        bench.write(f"src/m{n}.f90", f"{head}{routines}end module\n")
    bench.env["CRAY_FTN_VERSION"] = "16.0.1"


def python_project(bench: Bench, modules: int) -> None:
    """The last import is of a package that is not there."""
    functions = "".join(
        f"def step{i}(x):\n    '''Advances.'''\n    return [x + i for i in range({i})]\n" for i in range(40)
    )
    for n in range(modules):
        children = "".join(f"from . import m{child}\n" for child in range(4 * n + 1, min(4 * n + 5, modules)))
        bench.write(f"model/m{n}.py", f"import json, math\n{children}{functions}")
    bench.write("model/__init__.py", "from . import m0\n")
    bench.write("train.py", "import model\nimport not_installed\n")
    bench.sh("python3 -m compileall -q model")


def image(bench: Bench, files: int) -> None:
    for n in range(files):
        bench.write(f"tree/opt/p{n // 50}/f{n}.py", f"value = {n}\n")
    bench.sh("""
        cp -L --parents /usr/bin/ls /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/libc.so.6 tree
        mksquashfs tree image.sqsh -quiet -no-progress; rm -r tree
    """)


def log(bench: Bench, lines: int) -> None:
    """One line in fifty is the example of some rule, from some rank. `good.out` lacks those."""
    pick = random.Random(lines)
    examples = bench.sh(f"sed -n \"s/^log = '\\([^'].*\\)'$/\\1/p\" {REPOSITORY}/rules/*/*.toml").splitlines()
    examples = pick.sample(examples, 30)
    block = [explain.ordinary(pick) for _ in range(min(lines, 50_000))]
    bench.write("good.out", "\n".join(block * (lines // len(block))))
    block[::50] = [f"{pick.randrange(512):3}: {pick.choice(examples)}" for _ in block[::50]]
    bench.write("job.out", "\n".join(block * (lines // len(block))))
    explain.write_patterns(bench)


def failed_job(bench: Bench, lines: int) -> None:
    log(bench, lines)
    program(bench, 30)


def gpu_library(bench: Bench, objects: int) -> None:
    bench.write(
        "k.hip", "#include <hip/hip_runtime.h>\nstatic __global__ void k(int *p) { *p = 1; }\nvoid *used = (void *)k;"
    )
    bench.sh(f"""
        hipcc --offload-arch=gfx90a --offload-arch=gfx908 -fPIC -c k.hip
        ld -shared -z muldefs $(yes k.o | head -n {objects}) -o libkernels.so
    """)


def module_site(bench: Bench, files: int) -> None:
    solve.write_site(bench.scratch, files)
    bench.env |= {"LMOD_CMD": LMOD, "MODULEPATH": f"{bench.scratch}/core"}


def allocation(bench: Bench, count: int) -> None:
    nodes.stand_in(bench)
    nodes.record(bench, nodes.real_answer(bench, nodes.PROGRAM)[1], count, all_differ=False)
    bench.env |= {
        "PATH": f"bin:{bench.env['PATH']}",
        "SLURM_JOB_ID": "1",
        "SLURM_JOB_NODELIST": f"nid[000001-{count:06}]",
    }


def sources(bench: Bench, files: int) -> None:
    """They use names that the headers lack."""
    bench.sh("mkdir -p include/{libcxi,uapi/misc}; touch include/{cxi_prov_hw.h,libcxi/libcxi.h,uapi/misc/cxi.h}")
    for n in range(files):
        filler = "".join(f"static int helper_{i}(int x) {{ return x * {i}; }}\n" for i in range(200))
        bench.write(f"src/{n}.c", f"#include <libcxi/libcxi.h>\n{filler}int f() {{ return cxil_call_{n % 20}(); }}\n")


def site_rules(bench: Bench, rules: int) -> None:
    shown = (REPOSITORY / "docs/writing-rules.md").read_text().split("```")[1].removeprefix("toml\n")
    for n in range(rules):
        bench.write(f"site/io/ended-{n}.toml", shown.replace("/scratch/", f"/scratch{n}/"))


def crash(bench: Bench, functions: int) -> None:
    """Clang's own way to crash on request, among other code."""
    filler = [f"int f{n}(int x) {{\n  return x * {n};\n}}\n" for n in range(functions)]
    filler.insert(functions // 3, "void g() {\n#pragma clang __debug crash\n}\n")
    bench.write("crash.c", "".join(filler))
