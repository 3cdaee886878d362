"""The `[[outputs]]` and `[[loops]]` of a document, which share their names with groups."""

from typing import Literal

from margay_mgmt.configuration.documents import NAMED, Tree, title
from margay_mgmt.core.problems import Problem

type Section = Literal["outputs", "loops"]

MAX_NAMED_RULES = 10


def by_name(document: Tree, section: Section) -> dict[str, Tree]:
    return {table["name"]: table for table in document.get(section, [])}


def put(document: Tree, section: Section, table: Tree, position: int | None = None) -> None:
    """Without a position, one that is replaced keeps its place and a new one comes last."""
    names = list(by_name(document, section))
    rest = [other for other in document.get(section, []) if other["name"] != table["name"]]
    if position is not None and position > len(rest) + 1:
        raise Problem(422, "invalid", f"The last position is {len(rest) + 1}.", field="position")
    own = names.index(table["name"]) if table["name"] in names else len(rest)
    rest.insert(own if position is None else position - 1, table)
    document[section] = rest


def remove(document: Tree, section: Section, name: str) -> None:
    table = by_name(document, section).get(name)
    if table is None:
        raise missing(section)
    document[section].remove(table)
    if rules := naming(document, names_of(table) - declared(document)):
        named = ", ".join(rules[:MAX_NAMED_RULES])
        raise Problem(409, "in_use", f"The {NAMED[section]} {name} is named by these rules: {named}.")


def names_of(table: Tree) -> set[str]:
    """Those by which a rule can choose it."""
    return {table[key] for key in ("name", "group") if key in table}


def declared(document: Tree) -> set[str]:
    return {name for table in (*document.get("outputs", []), *document.get("loops", [])) for name in names_of(table)}


def naming(document: Tree, names: set[str]) -> list[str]:
    rules = enumerate(document.get("rules", []))
    return [title("rules", position, rule) for position, rule in rules if names.intersection(rule.get("outputs", []))]


def missing(section: Section) -> Problem:
    return Problem(404, "not_found", f"The draft has no {NAMED[section]} of this name.")
