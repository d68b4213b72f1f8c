"""One Ray worker against two, with a reward that takes much CPU: python cluster.py DATA

Run it where Ray may start, such as in a network namespace: see tests/integration/test_ray.py.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import workload
from ray.cluster_utils import Cluster

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services import free_port, running

REWARDS = """
from tool_env import reward

@reward
def heavy(args, messages):
    return sum(n * n for n in range(2_000_000)) % 2
"""

if __name__ == "__main__":
    data, port = Path(sys.argv[1]).resolve(), free_port()
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False}
    )
    cluster.add_node(num_cpus=1)
    server = [sys.executable, Path(workload.__file__), data, str(port)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(server, f"http://127.0.0.1:{port}/health", Path(scratch, ".log")),
    ):
        Path(scratch, "rewards.py").write_text(REWARDS)
        Path(scratch, "config.yml").write_text("rollout: {max_turns: 1, concurrency: 16}")
        Path(scratch, "train.jsonl").write_text(
            "\n".join(json.dumps({"messages": workload.prompt(n)}) for n in range(128))
        )
        for workers in ("1", "2"):
            options = [
                "--server",
                f"127.0.0.1:{port}",
                "--model",
                "3",
                "--ray",
                cluster.address,
                "--workers",
                workers,
            ]
            command = [
                sys.executable,
                "-m",
                "tool_env.cli",
                "rollout",
                scratch,
                "--out",
                f"{scratch}/run{workers}",
                *options,
            ]
            summary = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            print(f"{workers} workers:", re.search(r"this job +(.*)", summary)[1])
    cluster.shutdown()
