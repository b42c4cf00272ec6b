//! The options of launchers and schedulers.

use super::options::{Style, Table};

/// From Slurm's `src/common/slurm_opt.c`, with the options of the usual container plugins.
const SLURM: &str = "account/A= acctg-freq= bb= bbf= begin/b= chdir|workdir/D= cluster-constraint= clusters|cluster/M= \
    comment= consolidate-segments constraint/C= container= container-id= context= contiguous core-spec/S= \
    cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task/c= deadline= delay-boot= dependency/d= distribution/m= \
    environment= error/e= exclude/x= exclusive? export= extra= extra-node-info/B= gid= gpu-bind= gpu-freq= gpus/G= \
    gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= help/h hint= hold/H input/i= job-name/J= \
    licenses/L= mail-type= mail-user= mcs-label= mem= mem-bind|mem_bind= mem-per-cpu= mem-per-gpu= mem-update= mincpus= \
    network= nice? no-kill/k? nodefile/F= nodelist/w= nodes/N= ntasks/n= ntasks-per-core= ntasks-per-gpu= \
    ntasks-per-node|tasks-per-node= ntasks-per-socket= ntasks-per-tres= oom-kill-step? open-mode= output/o= \
    overcommit/O oversubscribe/s parsable partition/p= prefer= priority= profile= propagate? qos/q= quiet/Q reboot \
    reservation= resources= resv-ports? runtime= segment= signal= sockets-per-node= spread-job spread-segments stepmgr \
    switches= test-only thread-spec= threads-per-core= time/t= time-min= tmp= treewidth= tres-bind= tres-per-task= uid= \
    usage use-min-nodes verbose/v version/V wait-all-nodes= wckey= x11? \
    container-image= container-mounts= container-name= container-workdir= image= uenv= view=";

/// Also for `salloc`.
pub const SRUN: Table = Table {
    style: Style::Getopt,
    options: &[
        SLURM,
        "accel-bind= async bcast? bcast-exclude= bell compress? cpu-bind|cpu_bind= disable-status/X epilog= exact \
        external-launcher? het-group|pack-group= ignore-signals= immediate/I? interactive jobid= \
        kill-on-bad-exit|kill-command/K? label/l mpi= msg-timeout= multi-prog no-allocate/Z no-bell no-shell overlap? \
        preserve-env/E prolog= pty? quit-on-interrupt relative/r= send-libs? slurmd-debug= task-epilog= task-prolog= \
        threads/T= unbuffered/u wait/W= wait-for-children whole",
    ],
};

pub const SBATCH: Table = Table {
    style: Style::Getopt,
    options: &[
        SLURM,
        "array/a= batch= export-file= external get-user-env? ignore-pbs kill-on-invalid-dep= no-requeue requeue? wait/W \
        wrap=",
    ],
};

/// `flux run`, `submit`, `batch` and `alloc`. A batch job's slots count as its tasks.
pub const FLUX: Table = Table {
    style: Style::Argparse,
    options: &["add-brokers= add-file= bank/B= bcc= begin-time= bg broker-opts|broker-opt= cc= conf= cores= \
        cpus-per-task|cores-per-task|cores-per-slot/c= chdir|cwd= debug dependency= dry-run dump? env= env-file= \
        env-remove= error= exclusive/x flags= gpus-per-node= gpus-per-task|gpus-per-slot/g= help/h input= job-name= jps \
        label-io/l log= log-stderr= nodes/N= ntasks|nslots/n= ntasks-per-node|tasks-per-node= output= \
        partition|queue/q= progress quiet requires= rlimit= setattr/S= setopt/o= signal= taskmap= tasks-per-core= \
        time-limit/t= unbuffered/u urgency= verbose/v wait wait-event= watch wrap"],
};

/// `mpiexec` and `mpirun` of MPICH, Intel MPI, Open MPI and Cray PALS, and `aprun`.
pub const MPIEXEC: Table = Table {
    style: Style::OneDash,
    options: &[
        "ntasks|np/n= c= ntasks-per-node|ppn|npernode|perhost/N= cpus-per-task|depth|cpus-per-pe|cpus-per-proc|cpus-per-rank/d= \
        cpu-bind|cc= mem-bind= bind-to= map-by= rank-by= membind= npersocket= cpu-list|cpu-set= \
        env|genv== x= mca|gmca|prtemca|pmixmca== envlist|genvlist= envnone|genvnone envall|genvall \
        chdir|wdir|wd= hostfile|machinefile/f= hosts|host/H= rankfile|rf= configfile|app= path= prefix= \
        launcher|bootstrap= launcher-exec= rmk= iface= demux= prepend-pattern= outfile-pattern= errfile-pattern= \
        output-filename= stdin= timeout= pmi= umask= rlimits= j= am= tune= \
        overcommit|oversubscribe allow-run-as-root use-hwthread-cpus report-bindings display-map display-allocation tag-output \
        timestamp-output merge-stderr-to-stdout nolocal pernode prepend-rank label/l line-buffer no-vni \
        single-node-vni transfer no-transfer abort-on-failure no-abort-on-failure print-all-exitcodes \
        disable-auto-cleanup verbose/v quiet/q help/h version|info/V",
    ],
};

pub const QSUB: Table = Table {
    style: Style::Getopt,
    options: &[
        "/a= /A= /c= /C= chdir/d= error/e= /f /h /I /j= /J= /k= /l= /m= /M= /N= output/o= /p= /P= partition/q= \
        /r= /R= /S= /t= /u= /v= /V /w= /W= /X /z",
    ],
};
