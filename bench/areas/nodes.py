"""`nodes` at the size of the largest machines. A stand-in for srun replays copies of one real node's answer."""

import base64
import json
import zlib

from bench.harness import REPOSITORY, Bench

NODES = 10_000
PROGRAM = "/usr/bin/gdb"
PIECE_BYTES = 660


def real_answer(bench: Bench, program: str) -> tuple[int, str]:
    """How many bytes an MI250X node sends, and their content."""
    sent = bench.sh(f"hpcdoctor answer node {program}")
    hardware = bench.sh("hpcdoctor answer node --root node")
    answer, of_node = (json.loads(unpacked(text)) for text in (sent, hardware))
    libraries = [line for line in answer["digest"]["traits"].splitlines(keepends=True) if "(build " in line]
    of_node["digest"]["traits"] += "".join(libraries)
    return len(sent), json.dumps(of_node)


def unpacked(sent: str) -> bytes:
    packed = b"".join(base64.b64decode(line.split(":")[4].rstrip(">") + "==") for line in sent.splitlines())
    return zlib.decompress(packed)


def record(bench: Bench, answer: str, count: int, all_differ: bool) -> None:
    """Writes what srun would print. One node in a thousand lacks a GPU."""
    with (bench.scratch / "output").open("w") as output:
        for number in range(1, count + 1):
            own = answer.replace('"tag": null', f'"tag": "nid{number:06}"')
            own = own.replace("GPUs\\t8", "GPUs\\t7") if number % 1000 == 0 else own
            packed = zlib.compress((own.replace("6.10.5", f"6.10.{number}") if all_differ else own).encode())
            pieces = [packed[start : start + PIECE_BYTES] for start in range(0, len(packed), PIECE_BYTES)]
            for index, piece in enumerate(pieces):
                text = base64.b64encode(piece).decode().rstrip("=")
                output.write(f"{number}: <hpcdoctor:{number}:{index}:{len(pieces)}:{text}>\n")


def stand_in(bench: Bench) -> None:
    bench.sh(
        f"""
        mkdir node bin; {REPOSITORY}/crates/lab/site/make-node node mi250x
        printf '#!/bin/sh\\nexec cat output\\n' >bin/srun; chmod +x bin/srun
        """
    )


def run(bench: Bench) -> None:
    stand_in(bench)
    bench.within("one node's digest", f"hpcdoctor answer node {PROGRAM}", 0.05)
    size, answer = real_answer(bench, PROGRAM)
    bench.row("what a node sends, with gdb's libraries", f"{size / 1000:.1f} KB", "", "", "6 KB", met=size <= 6000)
    allocation = f"PATH=bin:{bench.env['PATH']} SLURM_JOB_ID=1 SLURM_JOB_NODELIST=nid[000001-{NODES:06}]"
    nodes = f"env {allocation} hpcdoctor nodes"
    for work, all_differ in [("10,000 digests, 10 odd", False), ("10,000 digests, all different", True)]:
        record(bench, answer, NODES, all_differ)
        # A figure counts only if the odd nodes were found.
        bench.sh(f"{nodes} --list --ignore launcher/node-other-system | grep -q '^nid.001000,002000,.*,010000.$'")
        bench.within(work, nodes, 2, runs=5)
        bench.memory(work, nodes, 500)
