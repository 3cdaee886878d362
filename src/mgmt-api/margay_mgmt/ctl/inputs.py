"""What the user gives: files, secrets, durations and KEY=VALUE words."""

import argparse
import base64
import codecs
import getpass
import json
import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NoReturn

from margay_mgmt.ctl.failure import Failure

_LARGEST_TEXT = 32 << 20
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"([0-9]{1,6})([smhd]?)")


def read_text(name: str) -> str:
    """A file, or standard input for `-`, in UTF-8 or UTF-16, with any line ends."""
    with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
        data = file.read(_LARGEST_TEXT + 1)
    if len(data) > _LARGEST_TEXT:
        raise Failure(f"{name} is over {_LARGEST_TEXT >> 20} MiB.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise Failure(f"{name} is neither UTF-8 nor UTF-16.") from None


def read_json(name: str) -> Any:
    try:
        return json.loads(read_text(name), parse_constant=_not_json)
    except ValueError as error:
        raise Failure(f"{name} is not JSON: {error}") from None


def secret(prompt: str, twice: bool = False) -> str:
    """From the terminal without echo, or else the next line of standard input. Never from an argument."""
    if not sys.stdin.isatty():
        if not (line := sys.stdin.readline()):
            raise Failure(f"{prompt}: give it as a line on standard input.")
        return line.rstrip("\r\n").removeprefix("\ufeff")
    given = getpass.getpass(f"{prompt}: ")
    if twice and getpass.getpass("Again: ") != given:
        raise Failure("The two differ.")
    return given


def agree(question: str, flag: str = "--yes") -> None:
    if not sys.stdin.isatty():
        raise Failure(f"{question} There is no terminal to ask on; give {flag}.")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Failure("Nothing was done.")


def seconds(text: str) -> int:
    if not (found := _DURATION.fullmatch(text)):
        raise argparse.ArgumentTypeError("give a duration such as 90s, 15m, 2h or 30d")
    return int(found[1]) * _SECONDS[found[2]]


def ago(text: str) -> str:
    return _moment(text, -1)


def ahead(text: str) -> str:
    return _moment(text, 1)


def settings(words: list[str]) -> dict[str, Any]:
    """`a.b=1` nests. A value is JSON if it reads as JSON, a file's text after `@`, asked for if `-`, or else text."""
    result: dict[str, Any] = {}
    for word in words:
        key, value = setting(word)
        *parents, last = key.split(".")
        table = result
        for parent in parents:
            if not isinstance(table := table.setdefault(parent, {}), dict):
                raise Failure(f"{parent} is given both a value and settings.")
        table[last] = value
    return result


def setting(word: str) -> tuple[str, Any]:
    key, equals, value = word.partition("=")
    if not (key and equals):
        raise Failure(f"Expected KEY=VALUE, not {word}")
    return key, secret(key) if value == "-" else _value(value)


def encoded(file: Path) -> str:
    return base64.b64encode(file.read_bytes()).decode()


def existing_file(name: str) -> Path:
    if not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"{name} is not a file")
    return Path(name)


def _value(text: str) -> Any:
    if text.startswith("@"):
        return read_text(text[1:]).removesuffix("\n")
    try:
        return json.loads(text, parse_constant=_not_json)
    except ValueError:
        return text


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")


def _moment(text: str, direction: int) -> str:
    try:
        if _DURATION.fullmatch(text):
            return (datetime.now(UTC) + direction * timedelta(seconds=seconds(text))).isoformat()
        return datetime.fromisoformat(text).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError("give a duration such as 2h, or a time such as 2027-01-31T08:00") from None
