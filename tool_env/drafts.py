"""Write a file or a folder so that it appears whole, or not at all."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from tool_env.errors import InputError


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A place to write a file or a folder, which becomes `path` only if all goes well."""
    scratch = path.resolve().with_name(f".{path.resolve().name}.draft")
    shutil.rmtree(scratch, ignore_errors=True)  # a kill may have left one
    scratch.mkdir(parents=True)
    try:
        yield scratch / "draft"
        (scratch / "draft").replace(path)
    finally:
        shutil.rmtree(scratch)


def check_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: this already exists. Remove it, or give another --out.")
