# shellcheck shell=bash
need_apt slurm-wlm slurmdbd mariadb-server-core munge mpich iproute2 util-linux pigz
