"""`tool-env export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tool_env.cli.options import RunPath
from tool_env.cli.output import say
from tool_env.drafts import check_unused


def export(
    run: RunPath,
    form: Annotated[Literal["parquet", "sft"], typer.Option("--format")],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    min_reward: Annotated[float | None, typer.Option(help="For sft; else any above 0.")] = None,
) -> None:
    """Write a run as parquet, or its best episodes as SFT data."""
    from tool_env.rollouts.export import export_parquet, export_sft
    from tool_env.rollouts.run import load_run

    check_unused(out)
    stored = load_run(run)
    count = (
        export_parquet(stored, out) if form == "parquet" else export_sft(stored, out, min_reward)
    )
    say(f"Wrote {count:,} episodes to {out}.")
