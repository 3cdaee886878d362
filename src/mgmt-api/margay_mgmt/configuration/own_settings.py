"""The few settings in which a node may differ from its fleet's document. None of them is policy."""

from copy import deepcopy
from typing import Any

from margay_mgmt.configuration.documents import Tree, sparse

OF_THE_MACHINE = (
    "node",
    "workers",
    "stacks",
    "proxy.listen",
    "transparent.listen",
    "bridge.pairs",
    "bridge.driver",
    "management.ports",
    "events.file",
    "ca.listen",
    "ca.url",
    "ca.passphrase_file",
    "ca.pin_file",
    "ca.pkcs11_module",
)
# Here a node may only put one path of the machine for another. Whether the setting is on stays the fleet's choice.
PATHS = ("mirror.pcap", "bridge.tap.file", "trust.roots")
NAMES = OF_THE_MACHINE + PATHS


def differences(shared: Tree, local: Tree) -> Tree:
    """What a node that ran `local` keeps when it joins."""
    found = {name: _get(local, name) for name in NAMES if _get(local, name) != _get(shared, name)}
    return {name: value for name, value in found.items() if name not in PATHS or _is_path(value)}


def for_node(shared: Tree, own: Tree) -> Tree:
    return _with(shared, _in_effect(shared, own))


def for_fleet(local: Tree, shared: Tree, own: Tree) -> Tree:
    """Undoes `for_node` on a document that the daemon gave back. A path that it has turned off stays off."""
    names = [name for name in _in_effect(shared, own) if name not in PATHS or _is_path(_get(local, name))]
    return _with(local, {name: _get(shared, name) for name in names})


def overridden(before: Tree, after: Tree, own: Tree) -> list[str]:
    """The changed settings that a node with `own` does not follow."""
    return [name for name in OF_THE_MACHINE if name in own and _get(before, name) != _get(after, name)]


def as_document(own: Tree) -> Tree:
    return _with({}, own)


def _in_effect(shared: Tree, own: Tree) -> Tree:
    return {
        name: value
        for name, value in own.items()
        if name in OF_THE_MACHINE or (name in PATHS and _is_path(value) and _is_path(_get(shared, name)))
    }


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and not value.startswith(("stored:", "output:"))


def _get(tree: Any, name: str) -> Any:
    for key in name.split("."):
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _with(document: Tree, values: Tree) -> Tree:
    if not values:
        return document
    document = deepcopy(document)
    for name, value in values.items():
        if _get(document, name) == value:
            continue
        *sections, key = name.split(".")
        table: Any = document
        for section in sections:
            table = table.setdefault(section, {}) if isinstance(table, dict) else None
        # A section of the wrong type is left for the daemon to refuse.
        if isinstance(table, dict):
            table[key] = value
    # Twice, for a section that is empty once its nulls are gone.
    return sparse(sparse(document))
