"""`tool-env verify`"""

import random
import statistics
from typing import TYPE_CHECKING, Annotated

import typer

from tool_env.cli.options import RunPath
from tool_env.cli.output import progress, say
from tool_env.errors import InputError, require

if TYPE_CHECKING:
    from tool_env.rollouts import Run, Trajectory

_FAULTS_SHOWN = 20


def verify(
    run: RunPath,
    model: Annotated[
        str | None, typer.Option(help="Where the run's model is, if it moved.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=0, help="How many to recompute, at random.")] = 256,
) -> None:
    """Check every episode's tokens, and recompute log-probabilities with transformers."""
    from tool_env.rollouts.run import load_run

    stored = load_run(run)
    if stored.record["identity"]["--chat"]:
        raise InputError(f"{run}: this run came from a chat API, so it has no tokens to verify")
    if episodes and stored.is_training and model is None:
        episodes = 0
        say("The weights changed in training, so log-probabilities are not recomputed.")
    if episodes:
        require("torch", extra="local", purpose="recomputing log-probabilities")
    faults, chosen = _check_invariants(
        stored, model or stored.record["engine"]["tokenizer"], episodes
    )
    if chosen:
        faults += _recompute(chosen, model or stored.record["identity"]["the model"])
    for fault in faults[:_FAULTS_SHOWN]:
        say(fault)
    say(f"FAILED: {len(faults):,} faults." if faults else "The run is sound.")
    raise typer.Exit(bool(faults))


def _check_invariants(
    run: "Run", tokenizer: str, wanted: int
) -> tuple[list[str], list["Trajectory"]]:
    """The faults, and a fair sample of the episodes that have none."""
    from tool_env.chat.template import ChatTemplate
    from tool_env.chat.vocabulary import Vocabulary, load_tokenizer
    from tool_env.rollouts.verify import group_faults

    template = ChatTemplate(
        Vocabulary(load_tokenizer(tokenizer)), run.record["engine"]["chat_template_kwargs"]
    )
    estimator, rng = run.record["config"]["algorithm"]["adv_estimator"], random.Random(0)
    faults, chosen, numbers, count = [], list["Trajectory"](), set[int](), 0
    with progress("groups", None) as update:
        for group in run.groups():
            found = list(group_faults(group, template, estimator))
            found += [(group[0], "its group is in the file twice")] * (group[0].group in numbers)
            faults += [f"{one.group}:{one.sample}  {fault}" for one, fault in found]
            numbers.add(group[0].group)
            update(len(numbers), "")
            for one in (one for one in group if one.turns and not found):
                count += 1
                if len(chosen) < wanted:
                    chosen.append(one)
                elif (place := rng.randrange(count)) < wanted:
                    chosen[place] = one
    say(f"Checked the ids, masks and advantages of {len(numbers) * run.group_size:,} episodes.")
    return faults, chosen


def _recompute(chosen: list["Trajectory"], name: str) -> list[str]:
    import torch

    from tool_env.rollouts import verify
    from tool_env.rollouts.engines.weights import load_model

    model = load_model(name, dtype="auto" if torch.cuda.is_available() else "float32")
    faults, differences = [], []
    with progress("episodes", len(chosen)) as update:
        for done, one in enumerate(chosen, 1):
            differences += (own := verify.logprob_differences(model, one))
            if max(own) > verify.TOKEN_TOLERANCE:
                faults.append(
                    f"{one.group}:{one.sample}  a log-probability is off by {max(own):.2f}"
                )
            update(done, "")
    mean = statistics.fmean(differences)
    say(
        f"Recomputed {len(differences):,} log-probabilities in {len(chosen):,} episodes: "
        f"they differ by {mean:.4f} on average, and by {max(differences):.3f} at most."
    )
    return faults + [f"the mean difference is over {verify.MEAN_TOLERANCE}"] * (
        mean > verify.MEAN_TOLERANCE
    )
