# shellcheck shell=bash
need_apt patchelf mpich libmpich-dev libomp-19-dev clang-19 lld-19 bubblewrap qemu-user slurm-wlm
need_unpacked slurm-pmi libpmi0
need_conda scientific-python python=3.12 numpy scipy h5py mpi4py mpich
need_conda glibc-2.17 sysroot_linux-64=2.17
need_conda glibc-2.28 sysroot_linux-64=2.28
need_conda glibc-2.28-aarch64 sysroot_linux-aarch64=2.28
need_conda glibc-2.34 sysroot_linux-64=2.34
need_conda glibc-2.39 sysroot_linux-64=2.39
need_conda old-libstdcxx libstdcxx-ng=9
need_conda openmpi openmpi
for_benchmarks need_apt gdb libtree
for_benchmarks need_conda petsc petsc mpich

make_crate() { cargo install --quiet --locked --root "$1" "$2"; }
for_benchmarks once rldd make_crate rldd@0.5.0
