"""Documents as plain trees. What a setting means, and whether it is valid, is for the daemon to say."""

import hashlib
import json
from collections import Counter
from typing import Any, Literal

import tomli_w

from margay_mgmt.core.problems import Problem

type Tree = dict[str, Any]
type Syntax = Literal["toml", "json"]

MAX_BYTES = 4 << 20
# JSON may be longer than the same document in TOML, and UTF-16 is twice as long as UTF-8.
MAX_BODY = 2 * MAX_BYTES
# The arrays of tables whose members are told apart by name, with the word for one member.
NAMED = {
    "rules": "rule",
    "lists": "list",
    "tests": "test",
    "outputs": "output",
    "loops": "loop",
    "virtual_servers": "virtual server",
    "pools": "pool",
}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def sparse(document: Tree) -> Tree:
    """With its format's version, and without nulls, which TOML lacks, or empty sections, which say nothing."""
    kept = ((key, _without_nulls(value)) for key, value in document.items() if value is not None)
    return {"format": 1} | {key: value for key, value in kept if value != {} and value != []}


def merge_patch(target: Tree, patch: Tree) -> None:
    """RFC 7396, in place."""
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            if not isinstance(target.get(key), dict):
                target[key] = {}
            merge_patch(target[key], value)
        else:
            target[key] = value


def title(section: str, position: int, table: Tree) -> str:
    """The name that the daemon gives a table in events and errors."""
    return str(table.get("name") or f"{NAMED[section]} {position + 1}")


def keyed(tables: list[Tree], by: str = "name") -> dict[tuple[str, int], Tree]:
    """Tables in order, under keys that last when others come and go: the name, or else the content."""
    seen: Counter[str] = Counter()
    found = {}
    for table in tables:
        identity = f"name {table[by]}" if table.get(by) else digest(table)
        found[identity, seen[identity]] = table
        seen[identity] += 1
    return found


def to_text(document: Tree, syntax: Syntax) -> str:
    if syntax == "json":
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    return tomli_w.dumps(document)


def from_bytes(data: bytes) -> str:
    """The text of an uploaded file."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Problem(422, "invalid", f"line {line}: not UTF-8 or UTF-16; save the file as UTF-8") from None
    if not text.strip():
        raise Problem(422, "invalid", "The file is empty. To go back to every default, import `format = 1`.")
    return text


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(inner) for inner in value] if isinstance(value, list) else value
