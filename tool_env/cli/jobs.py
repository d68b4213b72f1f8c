"""Stopping a long job, and saying how to go on with it."""

import contextlib
import shlex
import signal
import sys
import threading
from collections.abc import Iterator

import typer

from tool_env.cli.output import log
from tool_env.errors import JobStoppedError, public_url


@contextlib.contextmanager
def resumable(stopping: threading.Event | None = None) -> Iterator[None]:
    """Ctrl-C and SIGTERM interrupt the job. With `stopping`, the first only sets that."""
    status = 130

    def stop(number: int, _: object) -> None:
        nonlocal status
        status = 128 + number
        if stopping is None or stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()
        log("Stopping at the end of this step. Interrupt again to stop now.")

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # as Ctrl-C is, for a job in the background
            signal.signal(number, stop)
    try:
        yield
    except KeyboardInterrupt:
        log(f"Stopped. To resume: {this_command()}")
        raise typer.Exit(status) from None
    except (JobStoppedError, OSError) as error:
        log(f"Stopped: {error}\nTo resume: {this_command()}")
        raise typer.Exit(1) from None


def this_command() -> str:
    words = (public_url(word) if "://" in word else word for word in sys.argv[1:])
    return shlex.join(["tool-env", *words])
