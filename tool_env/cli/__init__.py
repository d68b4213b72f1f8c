"""The `tool-env` command. Only the module of the subcommand that runs is imported."""

import gc
import importlib
import io
import os
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer

from tool_env.errors import InputError
from tool_env.render import printable

COMMANDS = {
    "init": "Write the starter project.",
    "check": "Check a project without a model, and show the first prompt.",
    "play": "Step an episode by hand, or watch a model play it.",
    "rollout": "Sample a scored group of episodes for each task.",
    "train": "Train a LoRA adapter with GRPO, through TRL.",
    "report": "Print a run's statistics.",
    "view": "Read a run in the browser.",
    "rescore": "Give a run new rewards and advantages, without sampling.",
    "verify": "Check a run's tokens, and recompute its log-probabilities.",
    "export": "Write a run as parquet or SFT data, or tasks for verl and SkyRL.",
    "index": "Build an offline Wikipedia index.",
}


def main() -> None:
    # Otherwise transformers advises installing torch, which a rollout against a server never uses.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(sys.argv[1:])
    except (InputError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)


def app(arguments: list[str], **options: Any) -> Any:
    gc.set_threshold(20_000)  # a command keeps most of what it makes
    commands = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    commands.callback()(_top)
    chosen = next((word for word in arguments if not word.startswith("-")), None)
    for name, summary in COMMANDS.items():
        module = importlib.import_module(f"{__name__}.{name}") if name == chosen else None
        commands.command(name, help=summary)(getattr(module, name, lambda: None))
    return commands(arguments, prog_name="tool-env", **options)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tool-env {version('tool-env')}")
        raise typer.Exit


def _top(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train language models to use tools."""
