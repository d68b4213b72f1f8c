"""The docs' `py` and `sh` blocks, on real vLLM with a small model in place of the one they name."""

import bz2
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import requests
import trl

from fakes import ROOT, SMOL
from tool_env import load_project
from tool_env.project import STARTER

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# CI runs `make` itself, and other tests install a wheel, start vLLM's CPU build, and run the rest:
# on a Ray cluster, as far as verl's config, and cut to two steps.
ELSEWHERE = re.compile(r"make |pip |vllm serve|.* --ray |examples/verl|.*(examples|runs)/towns")
SMALL = f"--set model.path={SMOL} --set data.group_size=2 --set rollout.max_tokens=32"
DUMP = """<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/"><page><title>Emma</title>
<ns>0</ns><revision><text>'''Emma''' is a novel.</text></revision></page></mediawiki>"""


def blocks(page, language, server):
    text = page.read_text().replace("http://127.0.0.1:8000", server).replace("Qwen/Qwen3-8B", SMOL)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def pages_with(language):
    return [page for page in PAGES if f"```{language}\n" in page.read_text()]


@pytest.mark.parametrize("page", pages_with("py"), ids=lambda page: page.name)
def test_python_that_needs_a_model_runs(page, vllm, tmp_path):
    project, trained = load_project(STARTER, ["rollout.max_turns=1"]), []
    sizes = {"num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 8}
    names = {  # what the text around the blocks takes as given
        "env": project.env(tasks=project.tasks[:1]),
        "train_on": lambda groups: trained.append(groups) or SMOL,
        "model": SMOL,
        "config": trl.GRPOConfig(str(tmp_path), max_steps=1, use_cpu=True, bf16=False, **sizes),
    }
    for code in blocks(page, "py", vllm):
        small = code.replace("group_size=16", "group_size=2").replace("4096", "16")
        exec(compile(small, page.name, "exec"), names)
    assert trained or "trainer" in names or "reward" in names


@pytest.mark.parametrize("page", pages_with("sh"), ids=lambda page: page.name)
def test_commands_run(page, vllm, tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = {"shell": True, "cwd": tmp_path, "env": os.environ | path}
    (tmp_path / "enwiki-latest-pages-articles.xml.bz2").write_bytes(bz2.compress(DUMP.encode()))
    lines = [one.partition(" #")[0] for one in "".join(blocks(page, "sh", vllm)).splitlines()]
    for line in (one for one in lines if not ELSEWHERE.match(one)):
        if "my-agent" in line and " init " not in line and not (tmp_path / "my-agent").exists():
            subprocess.run("tool-env init my-agent", check=True, **options)
        if " train " in line:
            tasks = tmp_path / "my-agent/train.jsonl"
            tasks.write_text("".join(tasks.read_text().splitlines(keepends=True)[:2]))
        if " view " in line:
            with subprocess.Popen(f"exec {line} --port 0", stdout=-1, text=True, **options) as view:
                status = requests.get(view.stdout.readline().strip(), timeout=60).status_code
                view.terminate()
            assert status == 200
        else:
            small = SMALL if re.search(" (rollout|train) ", line) else ""
            assert subprocess.run(f"{line} {small}", check=False, **options).returncode == 0
