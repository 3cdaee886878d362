"""Tables for people, and JSON for scripts. Text from the network never reaches a terminal as a control sequence."""

import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

# A pipe has no width, and a wrapped row would defeat grep.
_UNBOUNDED = 100_000


def harmless(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def pick(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def cell(value: Any) -> str:
    match value:
        case None | "" | []:
            return "-"
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(map(cell, value))
        case dict():
            return " ".join(f"{harmless(key)}={cell(part)}" for key, part in value.items() if part not in (None, []))
    return harmless(str(value))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit by itself, with the status of a failure."""
        raise BrokenPipeError


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._out = _Console(width=None if sys.stdout.isatty() else _UNBOUNDED)
        self._errors = Console(stderr=True)

    def show(self, value: Any, columns: Sequence[str] = ()) -> None:
        """A page or a list as a table, anything else as fields. A column is `PATH` or `HEADING=PATH`."""
        if self.as_json:
            print(json.dumps(value, indent=2))
        elif isinstance(value, list):
            self._table(value, columns)
        elif isinstance(value, dict) and "items" in value:
            self._table(value["items"], columns)
        elif isinstance(value, dict):
            self._fields(value)

    def done(self, value: Any, *lines: str) -> None:
        """Says `lines` to a person, and gives `value` to a script."""
        print(json.dumps(value, indent=2) if self.as_json else "\n".join(map(harmless, lines)))

    def row(self, value: Any, columns: Sequence[str]) -> None:
        """One line of a stream."""
        cells = (cell(pick(value, column.rpartition("=")[2])) for column in columns)
        print(json.dumps(value) if self.as_json else "  ".join(cells), flush=True)

    def warn(self, text: str) -> None:
        print(harmless(text), file=sys.stderr)

    def progress(self, in_bytes: bool) -> progress.Progress:
        """On standard error, if that is a terminal."""
        columns: list[progress.ProgressColumn] = [progress.SpinnerColumn()]
        columns.append(progress.TextColumn("{task.description}", markup=False))
        if in_bytes:
            columns += [progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()]
        return progress.Progress(
            *columns,
            progress.TimeElapsedColumn(),
            console=self._errors,
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        )

    def _table(self, rows: list[Any], columns: Sequence[str] = ()) -> None:
        if not rows:
            self.warn("None.")
            return
        rows = [row if isinstance(row, dict) else {"value": row} for row in rows]
        columns = columns or list(dict.fromkeys(key for row in rows for key in row))
        table = Table(box=None, pad_edge=False)
        for column in columns:
            table.add_column(Text(harmless(column.partition("=")[0]).replace("_", " ").upper()), overflow="fold")
        for row in rows:
            table.add_row(*(Text(cell(row.get(column, pick(row, column.rpartition("=")[2])))) for column in columns))
        self._out.print(table)

    def _fields(self, value: dict[str, Any]) -> None:
        grid, tables = Table.grid("", "", padding=(0, 2)), {}
        for column in grid.columns:
            column.overflow = "fold"
        for name, part in _flattened(value):
            if isinstance(part, list) and part and isinstance(part[0], dict):
                tables[name] = part
            else:
                grid.add_row(Text(harmless(name), style="bold"), Text(cell(part)))
        self._out.print(grid)
        for name, rows in tables.items():
            print(f"\n{harmless(name)}:")
            self._table(rows)


def _flattened(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, part in value.items():
        if isinstance(part, dict):
            yield from _flattened(part, f"{prefix}{key}.")
        elif part is not None:
            yield prefix + key, part
