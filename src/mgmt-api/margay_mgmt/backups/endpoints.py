import json
import os
import pathlib
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Header, Path, Query, Response
from pydantic import ValidationError

from margay_mgmt.access import signin
from margay_mgmt.access.guard import Address, Administers, Caller
from margay_mgmt.access.roles import scopes_of
from margay_mgmt.audit.service import record
from margay_mgmt.backups import archive, schemas, service
from margay_mgmt.backups.restore import restore
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.limits import UPLOAD_DOC, Upload, body_limit
from margay_mgmt.core.problems import Problem, invalid
from margay_mgmt.core.schemas import Page
from margay_mgmt.files.download import DOWNLOAD, download, leading
from margay_mgmt.files.lending import lend

router = APIRouter(tags=["backups"])


def _passphrase(
    x_margay_passphrase: Annotated[
        str, Header(max_length=3072, description="Required: the backup's passphrase, as percent-encoded UTF-8.")
    ] = "",
) -> str:
    # Raised here, so that a large upload is not taken in vain.
    if not x_margay_passphrase:
        raise Problem(422, "invalid", "Send the backup's passphrase.", field="X-Margay-Passphrase")
    return schemas.normalised(unquote(x_margay_passphrase.encode("latin-1")))


def _choices(query: Annotated[schemas.RestoreQuery, Query()]) -> schemas.RestoreChoices:
    try:
        port_map = None if query.port_map is None else json.loads(query.port_map)
        return schemas.RestoreChoices.model_validate(query.model_dump() | {"port_map": port_map})
    except ValidationError as error:
        raise invalid(error.errors()) from None
    except (ValueError, RecursionError):
        raise Problem(422, "invalid", 'Send a JSON object, such as {"eth1": "eth3"}.', "port_map") from None


def _holder_of_code(
    ctx: Ctx, address: Address, x_margay_setup_code: Annotated[str, Header(max_length=64)] = ""
) -> Caller:
    with ctx.sessions.begin() as db:
        signin.prove_setup_code(db, ctx, address, x_margay_setup_code)
    return Caller("(set-up)", "administrator", address, scopes_of("administrator"), via="set-up code")


BackupName = Annotated[str, Path(pattern=service.NAME.pattern, max_length=100)]
Choices = Annotated[schemas.RestoreChoices, Depends(_choices)]
HeaderPassphrase = Annotated[str, Depends(_passphrase)]
HoldsCode = Annotated[Caller, Depends(_holder_of_code)]


@router.get("/backups", summary="List the backups that are kept on the box")
def list_backups(_: Administers, ctx: Ctx) -> Page[schemas.Backup]:
    return Page(items=service.listing(ctx))


@router.post("/backups", summary="Make a backup, and keep it on the box", status_code=201)
def create_backup(caller: Administers, db: Db, ctx: Ctx, body: schemas.BackupRequest) -> schemas.BackupMade:
    return service.create(db, ctx, caller, body.passphrase, body.logs)


@router.post("/backups/restore", summary="Restore an uploaded backup", openapi_extra=UPLOAD_DOC)
@body_limit(archive.MAX_BYTES)
def restore_upload(
    caller: Administers, passphrase: HeaderPassphrase, choices: Choices, body: Upload, db: Db, ctx: Ctx
) -> schemas.Restored:
    return restore(db, ctx, caller, body, passphrase, choices)


@router.post("/setup/restore", summary="Set up a new box from a backup, with the set-up code", openapi_extra=UPLOAD_DOC)
@body_limit(archive.MAX_BYTES)
def set_up_from_backup(
    caller: HoldsCode, passphrase: HeaderPassphrase, choices: Choices, body: Upload, db: Db, ctx: Ctx
) -> schemas.Restored:
    return restore(db, ctx, caller, body, passphrase, choices)


@router.get("/backups/{name}", summary="Download a kept backup", **DOWNLOAD)
def download_backup(caller: Administers, db: Db, ctx: Ctx, name: BackupName) -> Response:
    file = service.open_kept(ctx, name)
    size = os.fstat(file.fileno()).st_size
    record(db, caller, "backup.download", name)
    if lent := lend(ctx, pathlib.Path(file.name), name):
        file.close()
        return lent
    return download(leading(file, size), name, size=size)


@router.delete("/backups/{name}", summary="Delete a kept backup", status_code=204)
def delete_backup(caller: Administers, db: Db, ctx: Ctx, name: BackupName) -> None:
    service.remove(db, ctx, caller, name)


@router.post("/backups/{name}/restore", summary="Restore a kept backup")
def restore_kept(
    caller: Administers, db: Db, ctx: Ctx, name: BackupName, body: schemas.RestoreRequest
) -> schemas.Restored:
    with service.open_kept(ctx, name) as file:
        return restore(db, ctx, caller, file, body.passphrase, body)


@router.get("/settings/backup", summary="Show the schedule of backups")
def get_backup_schedule(_: Administers, db: Db, ctx: Ctx) -> schemas.ScheduleInfo:
    return service.schedule(db, ctx)


@router.put("/settings/backup", summary="Set the schedule of backups")
def set_backup_schedule(caller: Administers, db: Db, ctx: Ctx, body: schemas.ScheduleChange) -> schemas.ScheduleInfo:
    return service.set_schedule(db, ctx, caller, body)
