"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from tool_env.project.splits import SplitName

ProjectPath = Annotated[Path, typer.Argument(help="A project folder, or its config file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a config key. May be repeated."),
]
Servers = Annotated[
    list[str] | None, typer.Option(metavar="URL", help="A vLLM server. May be repeated.")
]
Model = Annotated[str | None, typer.Option(help="Use this in place of model.path.")]
Chat = Annotated[str | None, typer.Option(metavar="URL", help="An OpenAI-compatible chat API.")]
Split = Annotated[SplitName, typer.Option(help="Which of the project's tasks.")]
RunPath = Annotated[Path, typer.Argument(help="A run folder.")]
