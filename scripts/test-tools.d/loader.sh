# shellcheck shell=bash
need_apt patchelf mpich libmpich-dev libomp-19-dev clang-19 lld-19 bubblewrap slurm-wlm
need_unpacked slurm-pmi libpmi0
need_conda scientific-python python=3.12 numpy scipy h5py mpi4py mpich
need_conda old-libstdcxx libstdcxx-ng=9
need_conda openmpi openmpi
for_benchmarks need_apt gdb libtree
for_benchmarks need_conda petsc petsc mpich

make_crate() { cargo install --quiet --locked --root "$1" "$2"; }
for_benchmarks once rldd make_crate rldd@0.5.0
