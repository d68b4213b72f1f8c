import subprocess
import sys
from importlib.metadata import version

import pytest
from packaging.version import Version

from fakes import http_server, vllm_like


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    output = subprocess.run(
        [sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True
    )
    return set(output.stdout.split())


def test_import_is_light():
    loaded = modules_after("import tool_env, tool_env.tools, tool_env.rewards, tool_env.cli")
    assert not loaded & {"transformers", "torch", "requests", "tantivy", "aiohttp"}


def test_help_loads_no_command():
    code = "from tool_env.cli import app; app(['--help'], standalone_mode=False)"
    assert not modules_after(code) & {"pydantic", "tool_env.project", "tool_env.rollouts"}


def test_users_module_names_are_free():
    code = "import importlib.util as u; assert not any(map(u.find_spec, ['tools', 'rewards', 'rollouts']))"
    assert "importlib.util" in modules_after(code)


@pytest.mark.skipif(
    Version(version("transformers")) < Version("5.19"), reason="its tokenizers import torch"
)
def test_rollout_against_a_server_does_not_load_torch(project, smol, tmp_path):
    with http_server(vllm_like(smol)) as url:
        arguments = ["rollout", str(project), "--out", str(tmp_path / "run"), "--server", url]
        loaded = modules_after(
            f"from tool_env.cli import app; app({arguments}, standalone_mode=False)"
        )
    assert "transformers" in loaded
    assert "torch" not in loaded
