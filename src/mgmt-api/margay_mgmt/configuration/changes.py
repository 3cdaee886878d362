"""How two documents differ: as changes that can be put in words, and as unified text."""

import difflib
import json
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, Field, JsonValue

from margay_mgmt.configuration.documents import NAMED, Tree, digest, keyed, title, to_text

MAX_CHANGES = 1000
MAX_HEADLINES = 20
MAX_SHOWN_CHARACTERS = 120
# difflib is quadratic at worst, so a longer stretch is shown as replaced whole.
MAX_COMPARED_LINES = 4000
CONTEXT_LINES = 3


class SettingChange(BaseModel):
    setting: str = Field(description="Like `tls.resumption`; within a rule, list or test, like `action`.")
    before: JsonValue = Field(description="Null if it was left at its default.")
    after: JsonValue
    added: list[JsonValue] = Field(description="For an array, the values that came.")
    removed: list[JsonValue]


class Change(BaseModel):
    kind: Literal["added", "removed", "changed", "moved"]
    section: str = Field(description="The document's top-level key, like `rules` or `tls`.")
    name: str = Field(description="The rule's, list's or test's name, or the setting's path.")
    position_before: int | None = Field(None, description="Of a rule, list or test, from 1.")
    position_after: int | None = None
    settings: list[SettingChange]
    text: str = Field(description="The change in one line of plain text.")


class Diff(BaseModel):
    total: int
    changes: list[Change] = Field(description=f"The first {MAX_CHANGES}.")
    text: str = Field(description="A unified diff of the two documents in TOML.")


def diff(before: Tree, after: Tree, before_name: str, after_name: str) -> Diff:
    found = list(between(before, after))
    text = _unified(_lines(before), _lines(after), before_name, after_name) if found else ""
    return Diff(total=len(found), changes=found[:MAX_CHANGES], text=text)


def headlines(before: Tree, after: Tree) -> list[str]:
    """A bounded summary for the audit log. It has no values, as a list's URL may hold a key."""
    found = between(before, after)
    lines = [
        f"{change.kind} {change.section}: {change.name[:MAX_SHOWN_CHARACTERS]}"
        for change in islice(found, MAX_HEADLINES)
    ]
    rest = sum(1 for _ in found)
    return [*lines, f"and {rest} more"] if rest else lines


def between(before: Tree, after: Tree) -> Iterator[Change]:
    for section in before | after:
        old, new = before.get(section), after.get(section)
        if old == new:
            continue
        if section in NAMED:
            yield from _tables(section, old or [], new or [])
            continue
        for setting in _settings(section, old, new):
            kind: Literal["added", "removed", "changed"]
            kind = "added" if setting.before is None else "removed" if setting.after is None else "changed"
            yield Change(kind=kind, section=section, name=setting.setting, settings=[setting], text=_words(setting))


def pairs(before: list[Tree], after: list[Tree]) -> dict[int, int]:
    """For each position in `after` whose table `before` has too, its position there."""
    old = {key: position for position, key in enumerate(keyed(before))}
    found = {position: old[key] for position, key in enumerate(keyed(after)) if key in old}
    left = set(range(len(before))) - set(found.values())
    renamed = {digest(before[position] | {"name": None}): position for position in left}
    for position, table in enumerate(after):
        if position in found:
            continue
        match = renamed.get(digest(table | {"name": None}))
        if match not in left and "name" not in table:
            # A table without a name was edited in place if another such is gone from after the same neighbour.
            match = found.get(position - 1, position - 1) + 1
            match = match if match in left and "name" not in before[match] else None
        if match is not None and match in left:
            found[position] = match
            left.remove(match)
    return dict(sorted(found.items()))


def _tables(section: str, before: list[Tree], after: list[Tree]) -> Iterator[Change]:
    paired = pairs(before, after)
    kept, unmoved = set(paired.values()), _longest_rising(list(paired.values()))

    def change(kind: Literal["added", "removed", "changed", "moved"], old: int | None, new: int | None) -> Change:
        was, now = {} if old is None else before[old], {} if new is None else after[new]
        name = title(section, old or 0, was) if new is None else title(section, new, now)
        settings = [] if kind == "moved" else list(_settings("", was, now))
        text = f"{kind.capitalize()} {NAMED[section]} {_shown(name)}"
        if kind == "moved":
            text += f" from position {(old or 0) + 1} to {(new or 0) + 1}"
        elif kind == "changed":
            text += ": " + "; ".join(map(_words, settings))
        elif shown := [
            f"{it.setting} {_shown(now.get(it.setting, it.before))}" for it in settings if it.setting != "name"
        ]:
            text += ": " + "; ".join(shown)
        first, second = (None if position is None else position + 1 for position in (old, new))
        return Change(
            kind=kind,
            section=section,
            name=name,
            position_before=first,
            position_after=second,
            settings=settings,
            text=text,
        )

    yield from (change("removed", old, None) for old in range(len(before)) if old not in kept)
    for new, table in enumerate(after):
        old = paired.get(new)
        if old is None:
            yield change("added", None, new)
            continue
        if before[old] != table:
            yield change("changed", old, new)
        if old not in unmoved:
            yield change("moved", old, new)


def _longest_rising(numbers: list[int]) -> set[int]:
    """The most that can stay in place, so that moving one rule is one change."""
    ends: list[int] = []
    previous: dict[int, int | None] = {}
    for number in numbers:
        length = bisect_left(ends, number)
        previous[number] = ends[length - 1] if length else None
        ends[length : length + 1] = [number]
    found, last = set(), ends[-1] if ends else None
    while last is not None:
        found.add(last)
        last = previous[last]
    return found


def _settings(path: str, before: Any, after: Any) -> Iterator[SettingChange]:
    if before == after:
        return
    if all(side is None or isinstance(side, dict) for side in (before, after)):
        before, after = before or {}, after or {}
        for key in before | after:
            yield from _settings(f"{path}.{key}" if path else key, before.get(key), after.get(key))
        return
    if path == "backends" and before and after:
        yield from _backends(before, after)
        return
    # An array that was left out may have had a default, so what it gained is not known here.
    are_arrays = isinstance(before, list) and isinstance(after, list)
    added, removed = (_missing(after, before), _missing(before, after)) if are_arrays else ([], [])
    yield SettingChange(setting=path, before=before, after=after, added=added, removed=removed)


def _backends(before: list[Tree], after: list[Tree]) -> Iterator[SettingChange]:
    """One that stays is named by its address, with only what changes in it."""
    old, new = ({backend["address"]: backend for backend in side} for side in (before, after))
    if list(old) != list(new):
        added, removed = ([ours[key] for key in ours if key not in theirs] for ours, theirs in ((new, old), (old, new)))
        sides: dict[str, Any] = {"before": before, "after": after, "added": added, "removed": removed}
        yield SettingChange(setting="backends", **sides)
    for address in new:
        yield from _settings(f"backends.{address}", old.get(address, new[address]), new[address])


def _missing(values: list[Any], others: list[Any]) -> list[Any]:
    known = {json.dumps(value, sort_keys=True) for value in others}
    return [value for value in values if json.dumps(value, sort_keys=True) not in known]


def _words(change: SettingChange) -> str:
    if change.added or change.removed:
        parts = (("gains", change.added), ("loses", change.removed))
        return f"{change.setting} " + " and ".join(f"{verb} {_shown(values)}" for verb, values in parts if values)
    if change.before is None:
        return f"{change.setting} is set to {_shown(change.after)}"
    if change.after is None:
        return f"{change.setting} goes back to its default from {_shown(change.before)}"
    return f"{change.setting} changes from {_shown(change.before)} to {_shown(change.after)}"


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    text = text[1:-1] if isinstance(value, list) and value else text
    return text if len(text) <= MAX_SHOWN_CHARACTERS else text[:MAX_SHOWN_CHARACTERS] + "…"


def _lines(document: Tree) -> list[str]:
    # Not splitlines, which also breaks at characters that a note may hold.
    return to_text(document, "toml").split("\n")[:-1]


def _unified(before: list[str], after: list[str], before_name: str, after_name: str) -> str:
    start = max(_common(before, after) - CONTEXT_LINES, 0)
    end = max(_common(before[start + CONTEXT_LINES :][::-1], after[start + CONTEXT_LINES :][::-1]) - CONTEXT_LINES, 0)
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    hunks: Any = [[("replace", 0, len(old), 0, len(new))]]
    if max(len(old), len(new)) <= MAX_COMPARED_LINES:
        hunks = difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES)
    lines = [f"--- {before_name}", f"+++ {after_name}"]
    for hunk in hunks:
        spans = (hunk[0][1], hunk[-1][2]), (hunk[0][3], hunk[-1][4])
        old_span, new_span = (f"{start + first + (last > first)},{last - first}" for first, last in spans)
        lines.append(f"@@ -{old_span} +{new_span} @@")
        for tag, old_first, old_last, new_first, new_last in hunk:
            lines += [(" " if tag == "equal" else "-") + line for line in old[old_first:old_last]]
            lines += ["+" + line for line in new[new_first:new_last] if tag != "equal"]
    return "\n".join(lines) + "\n"


def _common(first: list[str], second: list[str]) -> int:
    unequal = (count for count, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(unequal, min(len(first), len(second)))
