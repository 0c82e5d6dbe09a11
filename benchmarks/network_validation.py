"""Compares the network clock with real transfers: Open MPI over TCP between rate-limited namespaces.

    .deps/bin/python benchmarks/network_validation.py [--mbit 4 16] [--nodes 4] [--steps 8]

It needs iproute2 and sysctl, and root or unprivileged user namespaces. All that it sets up lies inside
namespaces of its own, which end with it, so the machine's network is never touched.

Each node is one rank in its own namespace, joined to a bridge by a link that a token bucket limits in both
directions. Measured communication time is a step's wall time on those links less that on unlimited ones.
Predicted is the clock's time for the same run with no compute and no latency.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

STRATEGIES = {"dense": "allreduce", "sparse": "topk:k_ratio=0.1", "low-rank": "powersgd:rank=16"}
SUBNET = "10.77.0"
# Stands in for ssh: a host's name is that of its namespace.
AGENT = """#!/bin/sh
host=$1; shift
exec ip netns exec "$host" unshare --uts sh -c "hostname host-${host##*.}; $*"
"""


def shell(command: str) -> None:
    subprocess.run(command.split(), check=True)


def build_network(hosts: list[str]) -> None:
    shell("mount -t tmpfs tmpfs /run")  # where `ip netns` keeps its names
    shell("ip link set lo up")
    shell("ip link add hub type bridge")
    shell(f"ip address add {SUBNET}.254/24 dev hub")
    shell("ip link set hub up")
    for number, host in enumerate(hosts):
        shell(f"ip netns add {host}")
        shell(f"ip link add port{number} type veth peer name eth0 netns {host}")
        shell(f"ip link set port{number} master hub up")
        shell(f"ip -n {host} address add {host}/24 dev eth0")
        shell(f"ip -n {host} link set eth0 up")
        shell(f"ip -n {host} link set lo up")
        # Every kernel allows Reno. A default such as BBR holds back to probe the link.
        shell(f"ip netns exec {host} sysctl --quiet net.ipv4.tcp_congestion_control=reno")


def limit_links(hosts: list[str], mbit: float) -> None:
    # A bucket of a few packets: a larger one would fill during compute and pass small messages for free.
    # The queue is long enough to drop nothing.
    bucket = f"root tbf rate {mbit}mbit burst 4kb limit 8mb"
    for number, host in enumerate(hosts):
        shell(f"tc qdisc replace dev port{number} {bucket}")
        shell(f"tc -n {host} qdisc replace dev eth0 {bucket}")


def train(options: argparse.Namespace, hosts: list[str], folder: Path, strategy: str, mbit: float) -> Any:
    launcher = [str(options.mpirun), "--allow-run-as-root", "--bind-to", "none", "--host", ",".join(hosts)]
    for name, value in {
        "plm_ssh_agent": str(folder / "agent"),
        "plm_ssh_no_tree_spawn": "1",
        "pml": "ob1",
        "btl": "tcp,self",
        "btl_tcp_if_include": f"{SUBNET}.0/24",
    }.items():
        launcher += ["--prtemca" if name.startswith("plm") else "--mca", name, value]
    run = f"run --model gpt-tiny --batch 1 --eval-every 0 --eval-samples 1 --json --strategy {strategy}"
    run += f" --nodes {len(hosts)} --steps {options.steps} --network link:bandwidth={mbit}Mbit,step=0"
    command = [*launcher, str(options.locogym.resolve()), *run.split(), "--db", str(folder / "runs.db")]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode != 0:
        sys.exit(f"{strategy} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def validate(options: argparse.Namespace, folder: Path) -> None:
    hosts = [f"{SUBNET}.{number + 1}" for number in range(options.nodes)]
    build_network(hosts)
    (folder / "agent").write_text(AGENT)
    (folder / "agent").chmod(0o700)
    unlimited = {kind: train(options, hosts, folder, spec, 1)["step_ms"] for kind, spec in STRATEGIES.items()}
    print(
        "| strategy | Mbit/s | predicted ms a step | measured | error |\n| --- | ---: | ---: | ---: | ---: |"
    )
    for mbit in options.mbit:
        limit_links(hosts, mbit)
        for kind, strategy in STRATEGIES.items():
            run = train(options, hosts, folder, strategy, mbit)
            predicted = 1000 * run["sim_seconds"] / run["steps"]
            measured = run["step_ms"] - unlimited[kind]
            figures = f"{mbit:g} | {predicted:.0f} | {measured:.0f} | {predicted / measured - 1:+.1%}"
            print(f"| {kind}, `{strategy}` | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mbit", type=float, nargs="+", default=[4, 16], help="the bandwidths to try")
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--locogym", type=Path, default=Path(__file__).parents[1] / "build/bin/locogym")
    parser.add_argument("--mpirun", type=Path, default=Path(sys.executable).parent / "mpirun")
    options = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    # The script starts itself again as the first process of new namespaces. A container's first process
    # has number 1 as well, hence the variable.
    if os.getpid() != 1 or "LOCOGYM_IN_OWN_NETWORK" not in os.environ:
        os.environ["LOCOGYM_IN_OWN_NETWORK"] = "1"
        isolation = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        as_root = ["--map-root-user"] if os.geteuid() != 0 else []
        os.execvp("unshare", ["unshare", *as_root, *isolation, sys.executable, *sys.argv])
    with tempfile.TemporaryDirectory() as folder:
        validate(options, Path(folder))


if __name__ == "__main__":
    main()
