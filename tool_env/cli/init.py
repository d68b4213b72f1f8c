"""`tool-env init`"""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from tool_env.cli.output import say
from tool_env.errors import InputError
from tool_env.project import STARTER


def init(folder: Annotated[Path, typer.Argument(help="Where to write it.")]) -> None:
    files = sorted(file for file in STARTER.iterdir() if file.is_file())
    for file in files:
        if (folder / file.name).exists():
            raise InputError(f"{folder / file.name}: this already exists. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)
    name = shlex.quote(str(folder))
    say(f"Wrote {', '.join(file.name for file in files)} in {folder}. Next:")
    say(f"  tool-env check {name}\n  tool-env rollout {name} --out runs/first --limit 4")
