"""`tool-env export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tool_env.cli.options import Split
from tool_env.cli.output import say
from tool_env.drafts import check_unused
from tool_env.integrations.exported import export_tasks
from tool_env.project import load_project
from tool_env.rollouts.export import export_parquet, export_sft
from tool_env.rollouts.run import load_run


def export(
    source: Annotated[Path, typer.Argument(help="A run folder; for verl, a project.")],
    form: Annotated[Literal["parquet", "sft", "verl"], typer.Option("--format")],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    min_reward: Annotated[float | None, typer.Option(help="For sft; else any above 0.")] = None,
    split: Split = "train",
) -> None:
    check_unused(out)
    if form == "verl":
        written = f"{export_tasks(load_project(source), split, out):,} tasks"
    elif form == "sft":
        written = f"{export_sft(load_run(source), out, min_reward):,} episodes"
    else:
        written = f"{export_parquet(load_run(source), out):,} episodes"
    say(f"Wrote {written} to {out}.")
