"""Paths of the machine that made a backup. The daemon takes only those that its own file or flags name."""

from margay_mgmt.configuration import service
from margay_mgmt.configuration.documents import Tree, sparse
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Refused
from margay_mgmt.files import service as files
from margay_mgmt.outputs import tables as outputs

# These belong to a box more than to its policy, so the box's own value can stand in.
OF_THE_BOX = {
    "trust.roots",
    "trust.extra_roots",
    "trust.intermediates",
    "ca.passphrase_file",
    "ca.pin_file",
    "ca.pkcs11_module",
}
# An output that lacks one of these is left out. Traffic does not depend on it.
OF_AN_OUTPUT = {"outputs.tls_ca", "outputs.tls_certificate", "outputs.tls_key"}
# Without one of these, traffic that was kept private or out would be decrypted or let in, or would fail.
OF_THE_POLICY = {
    "trust.distrusted",
    "policy.bypass_files",
    "parent.password_file",
    "lists.file",
    "inbound.certificate",
    "inbound.key",
    "inbound.passphrase_file",
    "virtual_servers.certificate",
    "virtual_servers.key",
    "virtual_servers.passphrase_file",
    "virtual_servers.client_ca",
    "pools.tls_ca",
}


def remove_foreign(ctx: Context, document: Tree, present: Tree, warnings: list[str]) -> bool:
    """Takes out each path that the daemon refuses. Answers whether the policy is still whole."""
    is_whole = True
    while True:
        try:
            service.normalised(ctx, document=sparse(document))
        except Refused as refusal:
            parts = (refusal.reply.get("field") or "").split(".")
            section, position, key = parts[0], parts[1:-1], parts[-1]
            setting = f"{section}.{key}"
            if setting not in OF_THE_BOX | OF_THE_POLICY | OF_AN_OUTPUT:
                raise
            if position:
                warning = _remove_from_table(document, section, position, key)
            else:
                own = present.get(section, {}).get(key)
                # The box's password is for its own parent, and must not go to the backup's.
                warning = _replace(document[section], setting, key, None if section == "parent" else own)
            if warning is None:
                raise
            warnings.append(warning)
            is_whole &= setting not in OF_THE_POLICY
        else:
            return is_whole


def _replace(table: Tree, setting: str, key: str, own: str | list[str] | None) -> str | None:
    """A warning, or nothing if a path is not the trouble."""
    saved = table.get(key)
    lacking = [path for path in _paths(saved) if path not in _paths(own)]
    if not lacking:
        return None
    if isinstance(saved, list):
        table[key] = [name for name in saved if name not in lacking]
        table[key] += [path for path in _paths(own) if path not in saved]
        outcome = "that is left out"
    else:
        table[key] = own
        outcome = f"it stays {own} here" if own else "it is not set here"
    return f"{setting} named {', '.join(lacking)}, which this box lacks; {outcome}"


def _remove_from_table(document: Tree, section: str, place: list[str], key: str) -> str | None:
    """`place` is the table's position and, for a certificate of a virtual server, the array and position within."""
    position = int(place[0])
    table = document[section][position]
    holder = table[place[1]][int(place[2])] if place[2:] else table
    if not _paths(holder.get(key)):
        return None
    path = holder.pop(key)
    if section == "lists":
        return f"the list {table['name']} was read from {path}, which this box lacks; upload that file"
    del document[section][position]
    if section == "outputs":
        gone = outputs.names_of(table) - outputs.declared(document)
        for user in (*document.get("rules", []), *document.get("virtual_servers", [])):
            if "outputs" in user:
                user["outputs"] = [name for name in user["outputs"] if name not in gone]
        return f"the output {table['name']} needs {path}, which this box lacks; add that output again"
    if section == "virtual_servers":
        return f"the virtual server {table['name']} needs {path}, which this box lacks; add that server again"
    if section == "pools":
        others = [server for server in document.get("virtual_servers", []) if server.get("pool") != table["name"]]
        document["virtual_servers"] = others
        return f"the pool {table['name']} needs {path}, which this box lacks; add it and its virtual servers again"
    servers = ", ".join(table["destinations"])
    return f"the inbound server {servers} needs {path}, which this box lacks; add that server again"


def _paths(value: str | list[str] | None) -> list[str]:
    names = [value] if isinstance(value, str) else value or []
    return [name for name in names if not files.REFERENCE.fullmatch(name)]
