import pytest

from fakes import call, results
from tool_env import InputError, load_project
from tool_env.project import parcel
from tool_env.project.parcel import Parcel

READER = """
import pathlib
from tool_env import tool

@tool
def price() -> str:
    return (pathlib.Path(__file__).parent / "tables" / "price.txt").read_text()
"""


def test_tool_reads_a_linked_folder_on_the_other_machine(project, tmp_path):
    (tables := tmp_path / "tables").mkdir()
    (tables / "price.txt").write_text("12")
    (project / "tables").symlink_to(tables)
    (project / "env.py").write_text(READER)
    packed = Parcel.pack(load_project(project))
    (tables / "price.txt").unlink()
    env = packed.unpack(tmp_path / "node").env()
    env.reset()
    assert results(env, call("price")) == ["12"]


def test_only_the_projects_own_files_are_sent(project, tmp_path):
    for name in (".env", ".git/HEAD", "old/run.json", "old/deep/x", "../beside.txt", "lib/a.py"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("")
    (project / "lib/here").symlink_to(project / "lib")
    (project / "lib/up").symlink_to(tmp_path)
    assert sorted(Parcel.pack(load_project(project)).files) == ["config.yml", "lib/a.py"]


def test_linked_model_is_not_sent(project, tmp_path):
    (weights := tmp_path / "weights").mkdir()
    (weights / "model.safetensors").touch()
    (project / "model").symlink_to(weights)
    assert list(Parcel.pack(load_project(project, ["model.path=model"])).files) == ["config.yml"]


def test_size_limit_leaves_out_a_linked_task_file(project, tmp_path, monkeypatch):
    monkeypatch.setattr(parcel, "MAX_BYTES", 100)
    (project / "train.jsonl").rename(tmp_path / "tasks.jsonl")
    (project / "train.jsonl").symlink_to(tmp_path / "tasks.jsonl")
    assert list(Parcel.pack(load_project(project)).files) == ["config.yml"]
    (project / "notes.txt").write_text("x" * 100)
    with pytest.raises(InputError, match="is sent to each worker"):
        Parcel.pack(load_project(project))
