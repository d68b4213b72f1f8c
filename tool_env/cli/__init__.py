"""The `tool-env` command. Each subcommand imports what it needs when it runs."""

import io
import os
import sys

import typer

from tool_env.cli import (
    check,
    export,
    index,
    init,
    play,
    report,
    rescore,
    rollout,
    train,
    verify,
    view,
)
from tool_env.errors import InputError
from tool_env.render import printable

app = typer.Typer(
    help="Train language models to use tools.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    init.init,
    check.check,
    play.play,
    rollout.rollout,
    report.report,
    view.view,
    rescore.rescore,
    verify.verify,
    export.export,
    index.index,
    train.train,
):
    app.command()(command)


def main() -> None:
    # Otherwise transformers advises installing torch, which a rollout against a server never uses.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
