"""The collector beside its peers, against a scripted server: python collector.py DATA SKYRL_PYTHON"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from workload import GROUP_SIZE

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))
from services import free_port, running  # noqa: E402

DATA, SKYRL_PYTHON = str(Path(sys.argv[1]).resolve()), sys.argv[2]


def server(port, *options):
    log = Path(tempfile.gettempdir()) / f"tool-env-bench-{port}.log"
    command = [sys.executable, HERE / "workload.py", DATA, str(port), *options]
    return running(command, f"http://127.0.0.1:{port}/health", log)


def measure(names, port, tasks, turns, in_flight=512, runs=3, **env):
    """For each client, the medians of CPU seconds, wall seconds and MB. The runs take turns."""
    figures = {name: [] for name in names}
    for name in names * runs:
        python = SKYRL_PYTHON if name == "SkyRL" else sys.executable
        arguments = map(str, (name, DATA, f"http://127.0.0.1:{port}", tasks, turns, in_flight))
        done = subprocess.run(
            [python, HERE / "clients.py", *arguments],
            capture_output=True,
            text=True,
            env=os.environ | env,
            check=False,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        figures[name].append([*map(float, done.stdout.split()[-3:])])
    return {
        name: [*map(statistics.median, zip(*rows, strict=True))] for name, rows in figures.items()
    }


if __name__ == "__main__":
    with server(port := free_port()):
        for tasks, turns, names in (
            (32, 3, ["tool-env", "SkyRL", "AsyncOpenAI"]),
            (32, 30, ["tool-env", "SkyRL"]),
        ):
            for name, (cpu, _, memory) in measure(names, port, tasks, turns).items():
                each = cpu * 1000 / (tasks * GROUP_SIZE * turns)
                print(
                    f"{turns} turns, {name}: {each:.2f} ms of CPU a turn, {memory:.0f} MB",
                    flush=True,
                )
        for tasks in (32, 320, 3200):
            ((cpu, _, memory),) = measure(["tool-env"], port, tasks, 3, runs=1).values()
            print(
                f"{tasks * GROUP_SIZE:,} episodes: {cpu * 1000 / (tasks * GROUP_SIZE * 3):.2f} ms a turn, {memory:.0f} MB",
                flush=True,
            )
    with server(port := free_port(), "heavy"):
        for name, (_, wall, _) in measure(
            ["tool-env", "lockstep"], port, 8, 3, 128, SLOW_TOOL="1"
        ).items():
            print(
                f"heavy-tailed times, {name}: {wall:.1f} s for {8 * GROUP_SIZE} episodes",
                flush=True,
            )
