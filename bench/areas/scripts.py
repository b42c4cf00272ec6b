"""`check` on job scripts, beside the module commands that it has to run."""

from bench.harness import LMOD, Bench, duration

MODULES = "module purge\nmodule load part1 part2\nmodule load part3/1.0\nmodule unload part2\n"
ALLOWANCE = 0.05

JOB = """#!/bin/bash
#SBATCH -p standard-g -N 2 --ntasks-per-node=8 --gpus-per-node=8 -c 7
{modules}export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK LD_LIBRARY_PATH=$HOME/lib:$LD_LIBRARY_PATH
cat <<'END' >select_gpu
#!/bin/bash
export ROCR_VISIBLE_DEVICES=$SLURM_LOCALID
exec "$@"
END
chmod +x select_gpu
mkdir -p results
for size in 16 32 64; do
  srun -n $((SLURM_NNODES * 8)) ./select_gpu {program} --size $size >results/$size.log
done
"""


def run(bench: Bench) -> None:
    bench.sh("""
        for i in $(seq 200); do
            mkdir -p modules/part$i parts/$i/lib
            echo "prepend_path('LD_LIBRARY_PATH', '$PWD/parts/$i/lib')" >modules/part$i/1.0.lua
        done
        printf '#include <mpi.h>\\nint main() { return MPI_Init(0, 0); }' | mpicc -xc - -o app
    """)
    bench.env |= {"LMOD_CMD": LMOD, "MODULEPATH": str(bench.scratch / "modules")}
    (bench.scratch / "modules.sh").write_text(f'module() {{ eval "$({LMOD} bash "$@")"; }}\n{MODULES}')
    for work, program in [("an MPI program", "./app"), ("gdb, 59 libraries", "/usr/bin/gdb")]:
        (bench.scratch / "job.sh").write_text(JOB.format(modules=MODULES, program=program))
        command = "hpcdoctor check job.sh --site lumi"
        if "the script's modules" in bench.sh(command):
            raise RuntimeError("the module commands were not followed")
        ours, theirs = bench.seconds(command, 10), bench.seconds("bash modules.sh", 10)
        extra = f"{(ours - theirs) * 1000:+.0f} ms"
        peer = f"its 4 module commands {duration(theirs)}"
        bench.row(f"`check job.sh`, {work}", duration(ours), peer, extra, "+50 ms", met=ours - theirs <= ALLOWANCE)

    (bench.scratch / "plain.sh").write_text(JOB.format(modules="", program="./app"))
    bench.within("`check job.sh`, no module command", "hpcdoctor check plain.sh --site lumi", ALLOWANCE)
    (bench.scratch / "broken.sh").write_text(JOB.format(modules="", program="./apq").replace("* 8", "* 9"))
    bench.within("the same with two faults, fixes checked", "hpcdoctor check broken.sh --site lumi", ALLOWANCE)
    bench.versus("the same, for scale", "hpcdoctor check plain.sh", "ShellCheck", "shellcheck plain.sh", None)
    runs = "".join(f'CASE={n}; export OUT="run_$((CASE * 2))"\nsrun -n 16 ./app "$OUT"\n' for n in range(1000))
    (bench.scratch / "long.sh").write_text(f"#!/bin/bash\n#SBATCH -N 2\n{runs}")
    bench.within("`check job.sh`, 1,000 launch lines", "hpcdoctor check long.sh", 1, 3)
