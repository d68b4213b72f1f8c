"""Write a file or a folder so that it appears whole, or not at all."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from tool_env.errors import InputError


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A place to write a file or a folder, which becomes `path` only if all goes well."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.draft")
    scratch.mkdir(exist_ok=True)
    try:
        lock = filelock.FileLock(scratch / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{path}: another job is writing this") from None
    draft, old = scratch / "draft", scratch / "old"
    with lock:
        try:
            for left_by_a_kill in (draft, old):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            yield draft
            if draft.is_dir() and path.is_dir():  # one folder cannot be renamed over another
                path.rename(old)
            draft.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            shutil.rmtree(scratch, ignore_errors=True)


def check_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: this already exists. Remove it, or give another --out.")
