"""A wheel built from the sdist, in a new environment outside the checkout."""

import subprocess

from fakes import SMOL


def test_base_install_runs_the_main_job_and_names_each_missing_extra(install, tmp_path, vllm):
    def run(*words):
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)

    programs = install()
    assert run(programs / "python", "-c", "import torch").returncode == 1

    command, job = programs / "tool-env", ["agent", "--model", SMOL, "--limit", "1", "--out"]
    assert run(command, "init", "agent").returncode == 0
    done = run(command, "rollout", *job, "run", "--server", vllm)
    assert "8 in 1 groups, 0 unscored" in done.stdout, done.stderr
    assert "The run is sound." in run(command, "verify", "run", "--episodes=0").stdout
    page = "from tool_env.rollouts.viewer.pages import *; from tool_env.rollouts import load_run"
    assert (
        run(programs / "python", "-c", f"{page}; Pages(load_run('run')).run({{}})").returncode == 0
    )
    for extra, words in {
        "local": ["rollout", *job, "other"],
        "ray": ["rollout", *job, "other", "--server", vllm, "--ray", "auto"],
        "train": ["train", "agent"],
        "mcp": ["check", "agent", "--set", "tools.mcp=server"],
    }.items():
        done = run(command, *words)
        assert (done.returncode, f"pip install '.[{extra}]'" in done.stderr) == (2, True)
