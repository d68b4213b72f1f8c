"""`tool-env report`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from tool_env.cli.options import RunPath
from tool_env.cli.output import interval, number, say, table
from tool_env.rollouts.report import report_on
from tool_env.rollouts.run import load_run

_CAUSES_SHOWN = 10


def report(
    run: RunPath,
    other: Annotated[Path | None, typer.Argument(help="A run to compare, task by task.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    threshold: Annotated[float, typer.Option(help="The reward that counts as a pass.")] = 1.0,
) -> None:
    figures = report_on(load_run(run), load_run(other) if other else None, threshold)
    if as_json:
        return print(json.dumps(figures, indent=2))
    say(_text(run, figures))
    if other is not None:
        gain = figures["comparison"]
        say(f"\n{_text(other, figures['other'])}\n")
        say(
            f"On {gain['tasks']:,} tasks in common, the second run's reward differs by "
            f"{gain['difference']:+.3f}{interval(gain)}: {gain['better']:,} tasks are better, "
            f"{gain['worse']:,} worse."
        )
    return None


def _text(run: Path, f: dict[str, Any]) -> str:
    seconds, total = f["seconds"], sum(f["seconds"].values()) or 1
    rows: dict[str, object] = {
        "run": run,
        "episodes": f"{f['episodes']:,} in {f['groups']:,} groups, {f['unscored']:,} unscored",
        "mean reward": number(f["mean_reward"]) + interval(f),
        "its parts": ", ".join(f"{name} {value:.3f}" for name, value in f["rewards"].items()),
        f"reward ≥ {f['pass_threshold']:g}": ", ".join(
            f"pass@{k} {one:.1%}" for k, one in f["pass_at"].items()
        ),
        "no signal": f"{f['no_signal_share'] or 0:.1%} of groups",
        "stop reasons": ", ".join(f"{name} {count:,}" for name, count in f["stop_reasons"].items()),
        "an episode": f"{f['mean_turns']:.1f} turns, {f['mean_tokens']:,.0f} tokens (at most "
        f"{f['max_tokens']:,}), {f['mean_sampled_tokens']:,.0f} of them sampled",
        "tool calls": f"{f['tool_calls']:,}, {f['tool_errors']:,} failed; the slowest turn's took "
        f"{f['slowest_tool_seconds']:.2f} s",
        "episodes' time": ", ".join(f"{name} {one / total:.1%}" for name, one in seconds.items())
        + f", of {total / (f['episodes'] or 1):.2f} s each",
    }
    if reasons := [f"{count:,} {' '.join(text.split())}" for text, count in f["reasons"].items()]:
        rows["reasons"] = "\n".join(reasons)
    causes = list(f["unscored_causes"].items())[:_CAUSES_SHOWN]
    return "\n".join([table(rows), *(f"{count:,} unscored: {cause}" for cause, count in causes)])
