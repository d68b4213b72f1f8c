"""Blocks marked `python` in the docs run as they are. `py` and `sh` blocks need a server."""

import re

import pytest

from fakes import ROOT
from tool_env.project.config_file import read_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path):
    text, names = page.read_text(), {"__name__": "example"}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(code, page.name, "exec"), names)
    for settings in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        (tmp_path / "config.yml").write_text(settings)
        assert read_config(tmp_path / "config.yml").config.model_fields_set
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
