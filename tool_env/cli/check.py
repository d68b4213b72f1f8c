"""`tool-env check`"""

from collections import Counter
from collections.abc import Iterator

from tool_env.cli.options import Overrides, ProjectPath
from tool_env.cli.output import say, table
from tool_env.project import load_project
from tool_env.render import render_messages
from tool_env.setups import Setup


def check(project: ProjectPath, overrides: Overrides = None) -> None:
    loaded = load_project(project, overrides or ())
    splits = {name: loaded.env(name).setups for name in loaded.splits}
    setups = [setup for own in splits.values() for setup in own]
    rewards = Counter(reward for setup in setups for reward in setup.rewards)
    declared = sum(setup.task.declared_tools is not None for setup in setups)
    tools = [tool.signature.text for tool in setups[0].rules.tools.values()]
    unwinnable = [line for setup in setups if (line := "; ".join(_losses(setup)))]
    say(render_messages(setups[0].task.prompt()) + "\n")
    rows: dict[str, object] = {
        "model": loaded.model or "none: give --model or --server to rollout",
        "tasks": ", ".join(f"{len(own):,} {name}" for name, own in splits.items()),
        "group size": loaded.config.data.group_size,
        "tools": ", ".join(tools + [f"declared by {declared:,} tasks"] * bool(declared)) or "none",
        "rewards": ", ".join(
            f"{reward.name} (weight {reward.weight:g}, {count:,} tasks)"
            for reward, count in rewards.items()
        ),
        "unwinnable": f"{len(unwinnable):,} tasks",
    }
    say(table(rows))
    for line in (*unwinnable, *(f"note: {note}" for note in loaded.notes)):
        say(line)


def _losses(setup: Setup) -> Iterator[str]:
    """Each built-in reward that refuses even the task's own answer, and why."""
    for reward in setup.rewards:
        replies = reward.builtin.right_replies(setup.args()) if reward.builtin else ()
        scores = [
            reward(
                setup.args(),
                [{"role": "assistant", "content": one} if isinstance(one, str) else one],
            )
            for one in replies
        ]
        if scores and max(scores) < 1:
            yield f"{setup.name}: {reward.name} refuses the task's own answer: {scores[0].reason}"
