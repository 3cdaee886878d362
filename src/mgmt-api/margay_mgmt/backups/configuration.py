"""The configuration, its history, the files that they name, and the starter lists."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, undefer

from margay_mgmt.access.guard import Caller
from margay_mgmt.backups import envelope
from margay_mgmt.backups.archive import Reader, Writer
from margay_mgmt.backups.records import Manifest, SavedFile, SavedRevision
from margay_mgmt.backups.schemas import RestoreChoices, Restored
from margay_mgmt.configuration import history
from margay_mgmt.configuration.documents import Tree, sparse
from margay_mgmt.configuration.models import ConfigDraft, ConfigRevision
from margay_mgmt.core.context import Context
from margay_mgmt.files import service as files
from margay_mgmt.lists import service as lists

INPUT_SETTINGS = {"file", "roots", "extra_roots", "distrusted", "intermediates", "bypass_files", "certificate", "key"}
INPUT_SETTINGS |= {"tls_ca", "tls_certificate", "tls_key"}
OUTPUT_SETTINGS = ("mirror.pcap", "events.file", "bridge.tap.file")
REVEALED = {"mirror.pcap": "plaintext", "bridge.tap.file": "frames"}


def confirmed(db: Session, ctx: Context) -> Tree:
    """The document in force; while that is on trial, the one before it."""
    head = history.head(db, ctx)
    return history.document_before(db, head.revision.number) if head.running.deadline else head.running.document


def save_files(db: Session, ctx: Context, archive: Writer, document: Tree) -> list[SavedFile]:
    wanted, known = files.named_in(document) | files.named_in_history(db), files.rows(db, ctx)
    saved = []
    for reference in sorted(wanted.intersection(file["reference"] for file in ctx.daemon.ask("files")["files"])):
        archive.add(_member(reference), ctx.daemon.get_file(reference))
        saved.append(SavedFile.model_validate(known.get(reference, {"reference": reference})))
    return saved


def save_starters(ctx: Context, archive: Writer) -> list[str]:
    texts = {name: text for name in lists.STARTERS if (text := lists.starter_text(ctx, name)) is not None}
    for name, text in texts.items():
        archive.add(f"starters/{name}", [text])
    return list(texts)


def save_history(db: Session, archive: Writer) -> None:
    """Less a revision that is on trial."""
    query = select(ConfigRevision).options(undefer(ConfigRevision.document)).order_by(ConfigRevision.number)
    revisions = db.scalars(query.where(ConfigRevision.state != "pending").execution_options(yield_per=10))
    archive.add_records("revisions.jsonl", map(SavedRevision.model_validate, revisions))


def machine_files(value: Any, setting: str = "") -> Iterator[str]:
    """A warning for each input that lies outside the daemon's store."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key not in ("events", "dns", "bridge"):
                yield from machine_files(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from machine_files(inner, setting)
    elif (setting in INPUT_SETTINGS or setting.endswith("_file")) and not files.REFERENCE.fullmatch(str(value)):
        yield f"{value} is a file of the machine, and is not in the backup"


def restore_files(db: Session, ctx: Context, archive: Reader, manifest: Manifest, result: Restored) -> None:
    for file in manifest.files:
        content = archive.chunks(_member(file.reference), files.MAX_BYTES["list"])
        if files.put(db, ctx, file.uploaded_by, file.kind, file.name, content).reference != file.reference:
            raise envelope.damaged(f"{file.reference} does not match its name")
        result.files += 1


def restore_history(db: Session, archive: Reader, is_new: bool, result: Restored) -> None:
    """Only where nothing was ever committed. A box that has a history keeps it."""
    if not is_new and db.scalar(select(ConfigRevision.number).where(ConfigRevision.kind != "seed").limit(1)):
        return
    db.flush()
    if db.scalar(select(ConfigDraft.base)) is not None:
        result.warnings.append("the backup's history is left out, because this box has a draft")
        return
    db.execute(delete(ConfigRevision))
    db.expunge_all()
    for saved in archive.records("revisions.jsonl", SavedRevision):
        db.add(ConfigRevision(**saved.model_dump()))
        db.flush()
        result.revisions += 1


def adapted(
    db: Session,
    ctx: Context,
    caller: Caller,
    archive: Reader,
    manifest: Manifest,
    present: Tree,
    choices: RestoreChoices,
    result: Restored,
) -> Tree:
    """The backup's document, as this box can take it."""
    document = deepcopy(manifest.document)
    for setting in OUTPUT_SETTINGS:
        *sections, key = setting.split(".")
        section = _section(document, sections)
        saved, own = section.get(key), _section(present, sections).get(key)
        if saved is None or saved == own:
            continue
        if not saved.startswith("output:"):
            result.warnings.append(f"{setting} was the path {saved}; it stays {own or 'off'} here")
            section[key] = own
        elif setting in REVEALED and own is None and not choices.allow_sensitive:
            result.warnings.append(f"{setting} was on in the backup; it writes {REVEALED[setting]}, so it stays off")
            section[key] = None
    for output in document.get("outputs", []):
        if output.get("enabled", True) and output not in present.get("outputs", []) and not choices.allow_sensitive:
            result.warnings.append(
                f"the output {output['name']} was on in the backup; it sends plaintext, so it is off"
            )
            output["enabled"] = False
    # Only the daemon's owner may write STATE/lists, so a text that differs becomes an upload.
    for name in manifest.starters:
        text = b"".join(archive.chunks(f"starters/{name}", files.MAX_BYTES["list"]))
        table = lists.tables(document)[name]
        if "file" not in table and "url" not in table and text != lists.starter_text(ctx, name):
            stored = files.put(db, ctx, caller.name, "list", f"{name}.txt", [text])
            lists.put(db, ctx, document, name, table | {"file": stored.reference})
            result.warnings.append(f"the starter list {name} differs from this box's, and is now an uploaded list")
    return sparse(document)


def _section(tree: Tree, names: list[str]) -> Tree:
    for name in names:
        tree = tree.get(name, {})
    return tree


def _member(reference: str) -> str:
    return f"files/{reference.removeprefix('stored:')}"
