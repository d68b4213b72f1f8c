import contextlib
import json
import pickle
import sys
from pathlib import Path

import pytest

from fakes import ScriptedEngine, call, collect, make_env, play, results, started
from services import free_port, running
from tool_env import InputError, load_project, tool
from tool_env.tools import mcp_tools

COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("mcp_server.py"))]


@contextlib.contextmanager
def over_http(tmp_path):
    port = free_port()
    with running([*COMMAND, str(port)], f"http://127.0.0.1:{port}/", tmp_path / "log"):
        yield f"http://127.0.0.1:{port}/mcp?key=secret"


@pytest.fixture(params=["stdio", "http"])
def tools(request, tmp_path):
    if request.param == "stdio":
        yield mcp_tools(command=COMMAND)
    else:
        with over_http(tmp_path) as url:
            yield mcp_tools(url=url)


def test_tools_run_and_the_models_mistakes_are_observations(tools, smol):
    env = pickle.loads(pickle.dumps(started(tools=[tools], tool_timeout=1)))
    calls = [{"n": "4"}, {"n": "x"}, {"n": -1}, {"n": 1, "seconds": 30}]
    good, wrong, refused, slow = results(env, "".join(call("double", **one) for one in calls))
    assert good == "8"
    assert wrong.startswith("Error: argument `n`: ")
    assert "must not be negative" in refused
    assert "timed out" in slow
    (group,) = collect(
        make_env(tools=tools), ScriptedEngine(smol, [call("double", n=3), "6"]), group_size=32
    )
    assert {one.messages[2]["content"] for one in group.trajectories} == {"6"}


def test_server_that_dies_leaves_the_episode_unscored(tools, smol):
    trajectory, _ = play(smol, [call("die"), "3"], make_env(tools=tools))
    assert trajectory.reward is None
    assert trajectory.error.startswith("ToolUnavailableError: the MCP server")
    assert "secret" not in trajectory.error


def test_stdio_server_is_started_again_for_later_episodes(smol):
    env = make_env(tools=mcp_tools(command=COMMAND))
    assert play(smol, [call("die")], env)[0].reward is None
    assert play(smol, [call("double", n=1), "2"], env)[0].messages[2]["content"] == "2"


def test_server_that_cannot_be_reached_and_a_clash_of_names_are_refused():
    for source in (
        {"command": "no-such-program"},
        {"command": "false"},
        {"url": f"http://127.0.0.1:{free_port()}/secret"},
    ):
        with pytest.raises(InputError, match="cannot be reached") as caught:
            mcp_tools(**source)
        assert "secret" not in str(caught.value)
    with pytest.raises(InputError, match="another tool is named 'double'"):
        make_env(tools=[tool(lambda: 1, name="double"), *mcp_tools(command=COMMAND)])


def test_project_passes_on_only_the_named_settings_and_records_no_key(
    project, monkeypatch, tmp_path
):
    monkeypatch.setenv("MINE", "secret")
    server = {"command": COMMAND, "env": {"TOKEN": "${MINE}", "OTHER": "secret"}}
    loaded = load_project(project, [f"tools.mcp={json.dumps(server)}"])
    env = loaded.env()
    env.reset()
    assert results(env, call("setting", name="TOKEN") + call("setting", name="MINE")) == [
        "secret",
        "unset",
    ]
    with over_http(tmp_path) as url:
        as_rnow = load_project(project, [f"rollout.mcp_url={url}"])
    assert len(as_rnow.tools) == 3
    assert "secret" not in json.dumps([loaded.config.record(), as_rnow.config.record()])
