"""`tool-env check`"""

from collections import Counter

from tool_env.cli.options import Overrides, ProjectPath
from tool_env.cli.output import say, table
from tool_env.project import load_project
from tool_env.render import render_messages


def check(project: ProjectPath, overrides: Overrides = None) -> None:
    """Check the config, tasks, tools and rewards without a model, and show the first prompt."""
    loaded = load_project(project, overrides or ())
    setups = loaded.env().setups
    rewards = Counter(reward for setup in setups for reward in setup.rewards)
    say(render_messages(setups[0].task.prompt()) + "\n")
    rows: dict[str, object] = {
        "model": loaded.model or "none: give --model or --server to rollout",
        "tasks": f"{len(setups):,}, in groups of {loaded.config.data.group_size}",
        "tools": ", ".join(tool.signature.text for tool in loaded.tools) or "none",
        "rewards": ", ".join(
            f"{reward.name} (weight {reward.weight:g}, {count:,} tasks)"
            for reward, count in rewards.items()
        ),
    }
    say(table(rows))
    for note in loaded.notes:
        say(f"note: {note}")
