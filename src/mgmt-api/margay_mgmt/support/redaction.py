"""Text leaves the box only from a place that is named as safe, so a field that is added later cannot leak."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from pydantic import JsonValue

REMOVED = "(removed)"
# Its keys are host names, and one without a dot would pass for a field's name.
_HOSTS = "dns.hosts"
_FIELD = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def redacted(value: JsonValue, kept: Collection[str], words: Collection[str] = (), path: str = "") -> JsonValue:
    """Numbers, switches and `words` stay. Other text stays if its path, such as `roles.role`, is in `kept`."""
    match value:
        case str():
            return value if path in kept or value in words else REMOVED
        case list():
            items = [redacted(item, kept, words, path) for item in value]
            return f"({len(items)} removed)" if items and all(item == REMOVED for item in items) else items
        case dict() if path == _HOSTS or not all(map(_FIELD.fullmatch, value)):
            return f"({len(value)} removed)"
        case dict():
            return {key: redacted(item, kept, words, f"{path}.{key}".lstrip(".")) for key, item in value.items()}
    return value


def choices_in(schema: Any) -> Iterator[str]:
    """The fixed words of a JSON Schema."""
    if isinstance(schema, dict):
        yield from (word for word in schema.get("enum", ()) if isinstance(word, str))
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from choices_in(part)
