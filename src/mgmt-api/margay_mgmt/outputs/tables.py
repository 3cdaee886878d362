"""The `[[outputs]]` and `[[loops]]` of a document, which share their names with groups."""

from typing import Literal

from margay_mgmt.configuration import named
from margay_mgmt.configuration.documents import NAMED, Tree, title
from margay_mgmt.core.problems import Problem

type Section = Literal["outputs", "loops"]

MAX_NAMED_USERS = 10


def remove(document: Tree, section: Section, name: str) -> None:
    gone = names_of(named.remove(document, section, name)) - declared(document)
    servers = [it["name"] for it in document.get("virtual_servers", []) if gone.intersection(it.get("outputs", []))]
    for kind, users in (("rules", naming(document, gone)), ("virtual servers", servers)):
        if users:
            listed = ", ".join(users[:MAX_NAMED_USERS])
            raise Problem(409, "in_use", f"The {NAMED[section]} {name} is named by these {kind}: {listed}.")


def names_of(table: Tree) -> set[str]:
    """Those by which a rule can choose it."""
    return {table[key] for key in ("name", "group") if key in table}


def declared(document: Tree) -> set[str]:
    return {name for table in (*document.get("outputs", []), *document.get("loops", [])) for name in names_of(table)}


def naming(document: Tree, names: set[str]) -> list[str]:
    rules = enumerate(document.get("rules", []))
    return [title("rules", position, rule) for position, rule in rules if names.intersection(rule.get("outputs", []))]
