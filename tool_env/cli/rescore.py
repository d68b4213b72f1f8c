"""`tool-env rescore`"""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from tool_env.cli.options import Overrides, RunPath
from tool_env.cli.output import log, number, progress, say
from tool_env.project import load_project
from tool_env.rollouts.rescore import CHANGES, rescore_run
from tool_env.rollouts.run import load_run
from tool_env.rollouts.summary import summarise
from tool_env.rows import read_rows

_CHANGES_SHOWN = 20


def rescore(
    run: RunPath,
    project: Annotated[Path, typer.Option(help="The project whose rewards to use.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    overrides: Overrides = None,
) -> None:
    old, loaded, done = load_run(run), load_project(project, overrides or ()), itertools.count(1)
    before = summarise(old)
    with progress("groups", before.groups) as update:
        after = summarise(rescore_run(old, loaded, out, lambda: update(next(done), "")))
    changed = 0
    for changed, (_, row) in enumerate(read_rows(out / CHANGES, ()), 1):
        if changed <= _CHANGES_SHOWN:
            change = f"{number(row.get('old'))} → {number(row.get('new'))}"
            why = row.get("error") or "; ".join(row["reasons"].values())
            say(f"{row['group']}:{row['sample']}  {change}  {why}")
    say(
        f"{changed:,} of {after.episodes:,} rewards changed, listed in {out / CHANGES}. "
        f"The mean went from {number(before.mean_reward)} to {number(after.mean_reward)}."
    )
    if after.unscored:
        log(f"{after.unscored:,} episodes are unscored: see `tool-env report`.")
        raise typer.Exit(1)
