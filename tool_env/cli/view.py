"""`tool-env view`"""

import contextlib
from typing import Annotated

import typer

from tool_env.cli.options import RunPath
from tool_env.cli.output import say
from tool_env.rollouts.run import load_run
from tool_env.rollouts.viewer.server import viewer


def view(
    run: RunPath,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8321,
) -> None:
    with viewer(load_run(run), port) as server, contextlib.suppress(KeyboardInterrupt):
        say(f"http://127.0.0.1:{server.server_port}/")
        server.serve_forever()
