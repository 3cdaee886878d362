"""Arrays of tables in which each has a name of its own: outputs, loops, virtual servers and pools."""

from collections.abc import Iterator
from typing import Literal

from margay_mgmt.configuration.documents import NAMED, Tree
from margay_mgmt.core.problems import Problem

type Standing = Literal["in_force", "changed", "added", "removed"]


def by_name(document: Tree, section: str) -> dict[str, Tree]:
    return {table["name"]: table for table in document.get(section, [])}


def find(document: Tree, section: str, name: str) -> Tree:
    if table := by_name(document, section).get(name):
        return table
    raise missing(section)


def called(name: str, table: Tree) -> Tree:
    """The body of a request, under the name in its address."""
    if table.get("name", name) != name:
        raise Problem(422, "invalid", "The name differs from the one in the address.", field="name")
    return {"name": name} | table


def put(document: Tree, section: str, table: Tree, position: int | None = None) -> None:
    """Without a position, one that is replaced keeps its place and a new one comes last."""
    names = list(by_name(document, section))
    rest = [other for other in document.get(section, []) if other["name"] != table["name"]]
    if position is not None and position > len(rest) + 1:
        raise Problem(422, "invalid", f"The last position is {len(rest) + 1}.", field="position")
    own = names.index(table["name"]) if table["name"] in names else len(rest)
    rest.insert(own if position is None else position - 1, table)
    document[section] = rest


def remove(document: Tree, section: str, name: str) -> Tree:
    table = find(document, section, name)
    document[section].remove(table)
    return table


def compared(base: Tree, draft: Tree, section: str) -> Iterator[tuple[str, Standing, Tree]]:
    """In the draft's order, and then those that the draft removes."""
    before, after = by_name(base, section), by_name(draft, section)
    for name, table in after.items():
        yield name, "added" if name not in before else "in_force" if before[name] == table else "changed", table
    yield from ((name, "removed", table) for name, table in before.items() if name not in after)


def missing(section: str) -> Problem:
    return Problem(404, "not_found", f"The draft has no {NAMED[section]} of this name.")
