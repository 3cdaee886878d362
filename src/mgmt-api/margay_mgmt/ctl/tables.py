"""The verbs of a section whose tables have names, such as outputs or pools."""

from typing import Any

from margay_mgmt.ctl.commands import SETTINGS, Call, Command, arg
from margay_mgmt.ctl.verbs.config import edited


def named_tables(word: str, help: str, columns: str) -> Command:
    group, path = Command(word, help), f"/{word}/{{name}}"
    group.plain("list", "Those of the draft, and how each stands", f"GET /{word}", columns, default=True)
    group.plain("show", "Show one", f"GET {path}")

    @group.verb("set", "Add one to the draft, or change some of its settings", arg("name"), SETTINGS)
    def change(call: Call) -> None:
        table, seen = drafted(call, word.replace("-", "_"))
        edited(call, call.api.send("PUT", call.path(path), patched(table, call.settings), headers=seen))

    @group.verb("remove", "Remove one from the draft", arg("name"))
    def remove(call: Call) -> None:
        edited(call, call.api.edit_draft("DELETE", call.path(path)))

    return group


def drafted(call: Call, section: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The table that the argument `name` means, empty if it is new, and the header for writing it back."""
    draft = call.api.request("GET", "/config/draft")
    known = (table for table in draft.json()["document"].get(section, []) if table["name"] == call.args.name)
    return next(known, {}), {"If-Match": draft.headers["ETag"]}


def patched(table: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """`health.path=/up` keeps the rest of `health`, and null brings a default back."""
    result = table | settings
    for key, value in settings.items():
        if value is None:
            del result[key]
        elif isinstance(value, dict) and isinstance(table.get(key), dict):
            result[key] = patched(table[key], value)
    return result
