"""`deps` and `check` on programs, beside `ldd -r`."""

from bench.harness import FILE_CALLS, SLOWLY, TOOLS, Bench

PETSC = TOOLS / "petsc/lib"


def run(bench: Bench) -> None:
    bench.sh(f"""
        echo 'int PetscFinalize(void); int main(void) {{ return PetscFinalize(); }}' |
            gcc -xc - -o solver -L{PETSC} -lpetsc -Wl,-rpath,{PETSC},--allow-shlib-undefined
        for file in $(find /usr/bin -type f); do [ "$(head -c4 $file | tr -d '\\0')" != $'\\x7fELF' ] || echo $file; done >elf
    """)
    for name, program in [("gdb", "/usr/bin/gdb"), ("a PETSc program", "./solver"), ("ls", "/usr/bin/ls")]:
        target = 2 if name == "ls" else 3
        for form in ["deps", "deps --format ldd"]:
            bench.versus(
                f"`{form}`, {name}", f"hpcdoctor {form} {program}", "`ldd -r`", f"ldd -r {program}", target, 50
            )
        bench.versus(f"`check`, {name}", f"hpcdoctor check {program}", "`ldd -r`", f"ldd -r {program}", 2, 50)
    bench.versus("`deps`, gdb", "hpcdoctor deps /usr/bin/gdb", "`rldd -r`", f"{TOOLS}/rldd/bin/rldd -r /usr/bin/gdb", 2)
    # libtree binds no symbols, and is shown for scale.
    bench.versus("`deps`, gdb", "hpcdoctor deps /usr/bin/gdb", "libtree", "libtree -vvp /usr/bin/gdb", None)

    count = bench.sh("wc -l <elf").strip()
    each = "sh -c 'xargs -n1 ldd -r <elf; true'"
    bench.versus(f"`check /usr/bin`, {count} ELF files", "hpcdoctor check /usr/bin", "`ldd -r` on each", each, 20, 3)
    bench.memory("`check /usr/bin`", "hpcdoctor check /usr/bin", 200)
    bench.within("`--version`", "hpcdoctor --version", 0.002, 100)
    bench.sh("(seq 9; echo './app: symbol lookup error: ./libx.so: undefined symbol: PMI_Allgather') >job.out")
    bench.within("`explain`, ten lines with a loader's message", "hpcdoctor explain job.out", 0.005, 100)

    bench.sh("for i in $(seq 100); do mkdir -p path/$i; touch path/$i/lib$i.so; done")
    for program in ["/usr/bin/gdb", "/usr/bin/ls"]:
        ours = file_system_calls(bench, f"hpcdoctor deps {program}")
        real = file_system_calls(bench, f"/lib64/ld-linux-x86-64.so.2 --list {program}")
        work = f"File-system calls with 100 folders in `LD_LIBRARY_PATH`, {program.rsplit('/')[-1]}"
        bench.row(work, str(ours), f"the loader {real}", f"{real / ours:.1f}x", "fewer", met=ours < real)

    slow = f"{SLOWLY} -E LD_LIBRARY_PATH=" + ":".join(f"path/{number}" for number in range(1, 21))
    check, peer = f"{slow} hpcdoctor check /usr/bin/gdb", f"{slow} ldd -r /usr/bin/gdb"
    bench.versus("`check`, gdb, with 20 folders in the path and 1 ms for each call", check, "`ldd -r`", peer, 2, 2)


def file_system_calls(bench: Bench, command: str) -> int:
    path = '-E LD_LIBRARY_PATH="$(printf %s: $PWD/path/*)/none"'
    return int(
        bench.sh(f"strace -fqq -o calls -e trace={FILE_CALLS} {path} {command} >/dev/null; grep -vc resumed calls")
    )
