"""Read rows from JSON Lines, a JSON array, CSV or parquet, each with where it came from."""

import csv
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import msgspec

from tool_env.errors import InputError
from tool_env.files import format_of, open_bytes, open_text

Row = dict[str, Any]

_SEPARATORS = ",;\t|"
_CELL_CHARACTERS = 10_000_000
_HEADER_LINES = 50  # how far down a table's header is looked for


def read_rows(path: Path, columns: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Yield `(where, row)`. A table's header is the first line that names one of `columns`."""
    if format_of(path) in (".parquet", ".pq"):
        yield from _numbered(map(_without_nulls, _parquet(path)), f"{path}: ")
        return
    with open_text(path) as file:
        start = file.read(4096).lstrip()
        file.seek(0)
        if format_of(path) in (".csv", ".tsv"):
            rows = _table(path, file, columns)
        elif start.startswith("["):
            rows = _json_array(path, file.read().encode())
        else:
            rows = _json_lines(path, file)
        for line, row in rows:
            yield f"{path}:{line}", _as_row(row, f"{path}:{line}")


def given_rows(rows: Iterable[Any]) -> Iterator[tuple[str, Row]]:
    """Yield `(where, row)` for rows that are already in memory."""
    from_arrow = hasattr(rows, "column_names")  # as `datasets` are
    return _numbered(map(_without_nulls, rows) if from_arrow else rows, "")


def _numbered(rows: Iterable[Any], prefix: str) -> Iterator[tuple[str, Row]]:
    for number, row in enumerate(rows):
        yield f"{prefix}row {number}", _as_row(row, f"{prefix}row {number}")


def _without_nulls(value: Any) -> Any:
    """Arrow gives each struct every key that its column has, with null for those it lacked."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _as_row(value: object, where: str) -> Row:
    """A row with its field names trimmed and lowered. A null or NaN is a missing field."""
    if not isinstance(value, Mapping):
        raise InputError(f"{where}: a row must be an object, not {type(value).__name__}")
    fields = [
        (str(key).strip().lower(), item.tolist() if hasattr(item, "tolist") else item)
        for key, item in value.items()
        if item is not None and not (isinstance(item, float) and math.isnan(item))
    ]
    if len(row := dict(fields)) < len(fields):
        raise InputError(f"{where}: two fields have the same name: {', '.join(map(str, value))}")
    return row


def _parquet(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with (
            open_bytes(path) as data,
            pyarrow.parquet.ParquetFile(data, buffer_size=1 << 20) as file,
        ):
            for batch in file.iter_batches(256):
                yield from batch.to_pylist(maps_as_pydicts="strict")
    except pyarrow.ArrowException as error:
        raise InputError(f"{path}: {error}") from None


def _json_lines(path: Path, file: TextIO) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(file, 1):
        if text := text.strip():
            yield line, _decode(text, f"{path}:{line}")


def _json_array(path: Path, data: bytes) -> Iterator[tuple[int, Any]]:
    try:
        items = msgspec.json.decode(data, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        byte = re.search(r"byte (\d+)", str(error))
        line = data.count(b"\n", 0, int(byte[1]) if byte else len(data)) + 1
        raise InputError(f"{path}:{line}: {error}") from None
    line, position = 1, 0
    for item in map(bytes, items):
        start = data.index(item, position)
        line += data.count(b"\n", position, start)
        yield line, _decode(item, f"{path}:{line}")
        line, position = line + item.count(b"\n"), start + len(item)


def _decode(text: str | bytes, where: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{where}: each row must be one whole JSON object: {error}") from None


def _table(path: Path, file: TextIO, columns: Collection[str]) -> Iterator[tuple[int, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), _CELL_CHARACTERS))
    lines = list(itertools.islice(file, _HEADER_LINES))
    top, separator, header = _header(path, lines, columns)
    reader = csv.reader(
        itertools.chain(lines[top:], file), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = top + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f"more cells than the header has. Quote text with {separator!r}")
            row = {name: cell for name, cell in zip(header, cells, strict=False) if cell.strip()}
            row.pop("", None)
            # Joined files repeat their header.
            if row and any(cell.strip().lower() != name for name, cell in row.items()):
                yield line, row
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}") from None


def _header(path: Path, lines: list[str], columns: Collection[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its names."""
    for (line, text), separator in itertools.product(enumerate(lines, 1), _SEPARATORS):
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        names = [cell.strip().lower() for cell in cells]
        named = list(filter(None, names))
        if len(named) > 1 and any(name in columns for name in named):
            if len(set(named)) < len(named):
                raise InputError(f"{path}:{line}: two columns have the same name")
            return line, separator, names
    raise InputError(f"{path}:1: found no header with any of the columns {', '.join(columns)}")
