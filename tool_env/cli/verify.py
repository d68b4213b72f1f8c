"""`tool-env verify`"""

import statistics
from typing import Annotated

import typer

from tool_env.cli.options import RunPath
from tool_env.cli.output import progress, say
from tool_env.errors import InputError, require
from tool_env.rollouts import load_run
from tool_env.rollouts.verify import Verifier

_FAULTS_SHOWN = 20


def verify(
    run: RunPath,
    model: Annotated[
        str | None, typer.Option(help="Where the run's model is, if it moved.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=0, help="How many to recompute, at random.")] = 256,
) -> None:
    stored = load_run(run)
    if stored.record["identity"]["--chat"]:
        raise InputError(f"{run}: this run came from a chat API, so it has no tokens to verify")
    if episodes and stored.is_training and model is None:
        episodes = 0
        say("The weights changed in training, so log-probabilities are not recomputed.")
    if episodes:
        require("torch", extra="local", purpose="recomputing log-probabilities")
    verifier, groups = Verifier(stored, model, episodes), 0
    with progress("groups", None) as update:
        for groups in verifier.check_tokens():
            update(groups, "")
    say(f"Checked the ids, masks and advantages of {groups * stored.group_size:,} episodes.")
    if verifier.chosen:
        with progress("episodes", len(verifier.chosen)) as update:
            for done in verifier.recompute():
                update(done, "")
        gaps = verifier.differences
        say(
            f"Recomputed {len(gaps):,} log-probabilities in {len(verifier.chosen):,} episodes: "
            f"they differ by {statistics.fmean(gaps):.4f} on average, "
            f"and by {max(gaps):.3f} at most."
        )
    faults = verifier.faults
    for fault in faults[:_FAULTS_SHOWN]:
        say(fault)
    say(f"FAILED: {len(faults):,} faults." if faults else "The run is sound.")
    raise typer.Exit(bool(faults))
