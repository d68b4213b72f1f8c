"""Results go to stdout, and progress and logs to stderr. Neither lets text drive the terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from tool_env.render import printable

_LOG_SECONDS = 15
_REDRAW_SECONDS = 0.1


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def log(text: str) -> None:
    print(printable(text), file=sys.stderr)


def table(rows: dict[str, object]) -> str:
    width = max(map(len, rows)) + 2
    lines = (f"{name:<{width}}{value}" for name, value in rows.items())
    return "\n".join(line.replace("\n", "\n" + " " * width) for line in lines)


@contextlib.contextmanager
def progress(unit: str, total: int | None) -> Iterator[Callable[[int, str], None]]:
    """Yields `update(done, note)`. A terminal gets a bar, and a log file a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    started = logged = shown = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(f"0{f'/{total:,}' if total else ''} {unit}", total=total)

        def update(done: int, note: str) -> None:
            nonlocal logged, shown
            if (now := time.monotonic()) - shown < _REDRAW_SECONDS:
                return
            shown = now
            rate = done / max(now - started, 1e-9)
            parts = [f"{done:,}{f'/{total:,}' if total else ''} {unit}", f"{rate:,.1f}/s", note]
            if total and rate:
                parts.append(f"{duration((total - done) / rate)} left")
            bar.update(task, completed=done, description=(line := ", ".join(filter(None, parts))))
            if not console.is_terminal and now - logged > _LOG_SECONDS:
                logged = now
                log(line)

        yield update


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.3f}"


def interval(figures: dict[str, Any]) -> str:
    ends = figures["interval"]
    return f" (95% interval {ends[0]:.3f} to {ends[1]:.3f})" if ends else ""


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )
