"""Carries a draft's edits over to a configuration that changed under it."""

from typing import Any

from margay_mgmt.configuration.documents import NAMED, Tree, keyed, sparse


def rebase(base: Tree, draft: Tree, new: Tree) -> tuple[Tree, list[str]]:
    """`new` with the edits from `base` to `draft`, and the settings that both changed, where the draft wins."""
    conflicts: list[str] = []
    return sparse(_merge([], base, draft, new, conflicts)), conflicts


def _merge(path: list[str], base: Any, ours: Any, theirs: Any, conflicts: list[str]) -> Any:
    """None stands for what is absent."""
    if ours == base:
        return theirs
    if theirs in (base, ours):
        return ours
    if _identity(path):
        return _merge_tables(path, base or [], ours or [], theirs or [], conflicts)
    # An absent section is an empty one, but an absent rule was deleted.
    is_member = _identity(path[:-1]) is not None
    if all(isinstance(side, dict) or (side is None and not is_member) for side in (base, ours, theirs)):
        sides = [side or {} for side in (base, ours, theirs)]
        return {
            key: _merge([*path, key], sides[0].get(key), sides[1].get(key), sides[2].get(key), conflicts)
            for key in sides[1] | sides[2]
        }
    conflicts.append(".".join(path))
    return ours


def _identity(path: list[str]) -> str | None:
    """The setting that tells the tables at `path` apart. With backends merged, an older draft undoes no drain."""
    match path:
        case [section] if section in NAMED:
            return "name"
        case ["pools", _, "backends"]:
            return "address"
    return None


def _merge_tables(path: list[str], base: list[Tree], ours: list[Tree], theirs: list[Tree], conflicts: list[str]) -> Any:
    old, mine, other = (keyed(side, _identity(path) or "name") for side in (base, ours, theirs))
    is_reordered = [key for key in mine if key in old] != [key for key in old if key in mine]
    merged = []
    for key in _weave(list(mine), list(other)) if is_reordered else _weave(list(other), list(mine)):
        name = key[0].removeprefix("name ")
        table = _merge([*path, name], old.get(key), mine.get(key), other.get(key), conflicts)
        if table is not None:
            merged.append(table)
    return merged


def _weave[Key](leading: list[Key], following: list[Key]) -> list[Key]:
    """`leading` in its order, with each key that only `following` has just before its successor there."""
    known = set(leading)
    before: dict[Key, list[Key]] = {}
    waiting: list[Key] = []
    for key in following:
        if key in known:
            before[key], waiting = waiting, []
        else:
            waiting.append(key)
    return [each for key in leading for each in (*before.get(key, []), key)] + waiting
