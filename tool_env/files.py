"""Open a user's file, which may be compressed. A failure names the file and the cause."""

import bz2
import contextlib
import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TextIO

from tool_env.errors import InputError

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}


def format_of(path: Path) -> str:
    """A file's ending, in lower case and without any for compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            # Search-R1's wiki-18.jsonl.gz is, despite its name, a tar archive of one file.
            if file.peek(262)[257:262] != b"ustar":
                yield file
                return
            with tarfile.open(fileobj=file, mode="r:") as archive:
                members = filter(None, map(archive.extractfile, archive))
                yield next(members, io.BytesIO())
                if next(members, None):
                    raise InputError(f"{path}: this archive holds several files. Unpack it.")
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with open_bytes(path) as file:
            yield io.TextIOWrapper(file, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
