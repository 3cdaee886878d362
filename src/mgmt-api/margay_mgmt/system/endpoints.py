from typing import Annotated

from fastapi import APIRouter, Path, Request

from margay_mgmt.access.guard import Administers, ReadsConfig, ReadsStatus
from margay_mgmt.audit.attempt import attempt
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.limits import MIB, UPLOAD_DOC, body_limit
from margay_mgmt.system import certificate, schemas, service
from margay_mgmt.system.agent import Appliance
from margay_mgmt.system.jobs import mirror_notices

# The size of the slot is the real limit.
LARGEST_BUNDLE = 16 * 1024 * MIB

router = APIRouter(tags=["system"])


@router.get("/system", summary="Show the appliance's release, clock, disks, ports and notices")
def get_system(_: ReadsStatus, agent: Appliance) -> schemas.SystemStatus:
    return schemas.SystemStatus.model_validate(agent.ask("status"))


@router.get("/system/settings", summary="Show the addresses, routes, DNS and time servers")
def get_system_settings(_: ReadsConfig, agent: Appliance) -> schemas.SystemSettingsState:
    return service.settings_state(agent.ask("settings"))


@router.put("/system/settings", summary="Change the addresses, routes, DNS and time servers")
def set_system_settings(
    caller: Administers, agent: Appliance, ctx: Ctx, body: schemas.SystemSettingsChange
) -> schemas.SystemSettingsState:
    reply = service.order(ctx, agent, caller, "system.settings", "apply_settings", **body.model_dump())
    return service.settings_state(reply)


@router.post("/system/settings/confirm", summary="Keep the settings that are on trial")
def confirm_system_settings(
    caller: Administers, agent: Appliance, ctx: Ctx, body: schemas.SystemSettingsConfirmation
) -> schemas.SystemSettingsState:
    reply = service.order(ctx, agent, caller, "system.confirm", "confirm_settings", serial=body.serial)
    return service.settings_state(reply)


@router.delete("/system/notices/{kind}", summary="Dismiss a notice, and clear its alarm", status_code=204)
def dismiss_notice(
    caller: Administers, agent: Appliance, ctx: Ctx, kind: Annotated[str, Path(pattern=r"^[a-z0-9_]{1,64}$")]
) -> None:
    service.order(ctx, agent, caller, "system.dismiss", "dismiss_notice", kind=kind)
    mirror_notices(ctx)


@router.post("/system/reboot", summary="Reboot the appliance", status_code=204)
def reboot(caller: Administers, agent: Appliance, ctx: Ctx) -> None:
    service.order(ctx, agent, caller, "system.reboot", "reboot")


@router.post("/system/power-off", summary="Switch the appliance off", status_code=204)
def power_off(caller: Administers, agent: Appliance, ctx: Ctx) -> None:
    service.order(ctx, agent, caller, "system.power_off", "power_off")


@router.get("/system/certificate", summary="Show the certificate of the console and the API")
def get_console_certificate(_: ReadsStatus, ctx: Ctx) -> schemas.ConsoleCertificate:
    return certificate.describe(ctx)


@router.put("/system/certificate", summary="Serve the console and the API with your own certificate")
def set_console_certificate(
    caller: Administers, db: Db, ctx: Ctx, body: schemas.ConsoleCertificateChange
) -> schemas.ConsoleCertificate:
    with attempt(db, caller, "system.certificate"):
        certificate.replace(ctx, body)
    served = certificate.describe(ctx)
    record(db, caller, "system.certificate_served", served.chain[0].subject, sha256=served.chain[0].sha256)
    return served


@router.delete("/system/certificate", summary="Go back to the box's own certificate")
def remove_console_certificate(caller: Administers, db: Db, ctx: Ctx) -> schemas.ConsoleCertificate:
    with attempt(db, caller, "system.certificate_remove"):
        certificate.remove(ctx)
    return certificate.describe(ctx)


@router.get("/firmware", summary="Show both slots, and how far an install has come")
def get_firmware(_: ReadsStatus, agent: Appliance) -> schemas.Firmware:
    return service.firmware(agent)


@router.put("/firmware", summary="Write a bundle to the idle slot, for the next boot to try", openapi_extra=UPLOAD_DOC)
@body_limit(LARGEST_BUNDLE)
async def install_firmware(
    caller: Administers, agent: Appliance, ctx: Ctx, request: Request, allow_downgrade: bool = False
) -> schemas.FirmwareInstalled:
    return await service.install(ctx, agent, caller, request, allow_downgrade)


@router.post("/firmware/rollback", summary="Have the next boot go back to the other slot")
def roll_back_firmware(caller: Administers, agent: Appliance, ctx: Ctx) -> schemas.Firmware:
    service.order(ctx, agent, caller, "firmware.rollback", "firmware_rollback")
    return service.firmware(agent)
