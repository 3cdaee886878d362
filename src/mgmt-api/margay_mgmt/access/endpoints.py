"""Set-up, sessions, accounts, tokens and the identity provider."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Cookie, Path, Query, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from margay_mgmt.access import account, oidc, schemas, service, sessions, signin
from margay_mgmt.access.guard import Address, Administers, SessionCookie, SignedIn
from margay_mgmt.access.models import User
from margay_mgmt.access.oidc_settings import OidcChange, OidcInfo, OidcStored
from margay_mgmt.audit.service import record
from margay_mgmt.core import options
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.problems import Problem
from margay_mgmt.core.schemas import Page

router = APIRouter(tags=["access"])

UserInPath = Annotated[str, Path(pattern=schemas.USER_NAME, max_length=128)]
# One slash and no backslash, so that it cannot lead to another site.
LocalPath = Annotated[str, Query(alias="next", pattern=r"^/([A-Za-z0-9#?][!-\[\]-~]*)?$", max_length=1024)]


@router.get("/setup", summary="Whether the first account is still to be made, and how to sign in")
def get_setup(db: Db, ctx: Ctx) -> schemas.SetupState:
    provider = options.load(db, OidcStored)
    return schemas.SetupState(
        needed=service.needs_setup(db),
        oidc=provider.label if provider.enabled else None,
        appliance=ctx.system_socket is not None,
    )


@router.post("/setup", status_code=201, summary="Make the first administrator, and sign in")
def set_up(
    first: schemas.FirstAdministrator, db: Db, ctx: Ctx, address: Address, response: Response
) -> schemas.SessionInfo:
    return signin.set_up(db, ctx, address, first, response)


@router.post("/session", summary="Sign in")
def sign_in(given: schemas.Credentials, db: Db, ctx: Ctx, address: Address, response: Response) -> schemas.SessionInfo:
    return signin.sign_in(db, ctx, address, given, response)


@router.get("/session", summary="Who the caller is, and what they may do")
def get_session(caller: SignedIn, cookie: SessionCookie) -> schemas.SessionInfo:
    csrf = sessions.csrf(cookie) if cookie and caller.session_id else None
    return schemas.SessionInfo(user=caller.name, role=caller.role, scopes=sorted(caller.scopes), csrf=csrf)


@router.delete("/session", status_code=204, summary="Sign out")
def sign_out(caller: SignedIn, db: Db, response: Response) -> None:
    if caller.session_id is None:
        raise Problem(409, "no_session", f"A token has no session. Revoke it: DELETE /tokens/{caller.token_id}.")
    sessions.end(db, caller, response)
    record(db, caller, "session.end", caller.name)


@router.get(
    "/session/oidc/start",
    status_code=303,
    response_class=RedirectResponse,
    summary="Send the browser to the identity provider",
)
def start_oidc(request: Request, db: Db, ctx: Ctx, next_path: LocalPath = "/") -> RedirectResponse:
    return _for_browser(request, db, lambda: oidc.start(db, ctx, next_path))


@router.get(
    "/session/oidc/callback",
    status_code=303,
    response_class=RedirectResponse,
    summary="Take the browser back from the identity provider, and sign in",
)
def finish_oidc(
    request: Request,
    db: Db,
    ctx: Ctx,
    address: Address,
    attempt: Annotated[str, Cookie(alias=oidc.COOKIE, max_length=4096, include_in_schema=False)] = "",
    state: Annotated[str, Query(max_length=256)] = "",
    code: Annotated[str, Query(max_length=4096)] = "",
    error: Annotated[str, Query(max_length=256)] = "",
) -> RedirectResponse:
    return _for_browser(request, db, lambda: oidc.finish(db, ctx, address, attempt, state, code, error))


def _for_browser(request: Request, db: Db, step: Callable[[], RedirectResponse]) -> RedirectResponse:
    """A person who is refused goes back to the console's sign-in page, and is not left looking at JSON."""
    try:
        return step()
    except Problem as refusal:
        if request.headers.get("Sec-Fetch-Mode") != "navigate":
            raise
        db.rollback()
        return RedirectResponse(f"/?sign_in_failed={refusal.code}", 303)


@router.get("/account", summary="The caller's own account")
def get_account(caller: SignedIn, db: Db) -> schemas.UserInfo:
    return schemas.UserInfo.of(service.named(db, caller.name))


@router.put("/account/password", status_code=204, summary="Change one's password, and end one's other sessions")
def change_password(caller: SignedIn, change: schemas.PasswordChange, db: Db) -> None:
    account.change_password(db, caller, change)


@router.post("/account/totp", summary="Begin to enrol an authenticator")
def begin_totp(caller: SignedIn, proof: schemas.PasswordProof, db: Db, ctx: Ctx) -> schemas.TotpEnrolment:
    return account.begin_totp(db, ctx, caller, proof)


@router.put("/account/totp", summary="Finish enrolling with a first code, and get recovery codes")
def finish_totp(caller: SignedIn, proof: schemas.TotpProof, db: Db, ctx: Ctx) -> schemas.RecoveryCodes:
    return account.finish_totp(db, ctx, caller, proof.code)


@router.post("/account/totp/remove", status_code=204, summary="Remove one's authenticator")
def remove_totp(caller: SignedIn, proof: schemas.TotpRemoval, db: Db, ctx: Ctx) -> None:
    account.remove_totp(db, ctx, caller, proof)


@router.get("/users", summary="List the accounts")
def list_users(_: Administers, db: Db) -> Page[schemas.UserInfo]:
    return Page(items=[schemas.UserInfo.of(user) for user in db.scalars(select(User).order_by(User.name))])


@router.post("/users", status_code=201, summary="Make an account")
def add_user(caller: Administers, new: schemas.NewUser, db: Db) -> schemas.UserInfo:
    return schemas.UserInfo.of(service.add_user(db, caller, new))


@router.get("/users/{name}", summary="One account")
def get_user(_: Administers, name: UserInPath, db: Db) -> schemas.UserInfo:
    return schemas.UserInfo.of(service.named(db, name))


@router.patch("/users/{name}", summary="Change an account's role, disable it, or reset its credentials")
def change_user(caller: Administers, name: UserInPath, change: schemas.UserChange, db: Db) -> schemas.UserInfo:
    return schemas.UserInfo.of(service.change_user(db, caller, name, change))


@router.delete("/users/{name}", status_code=204, summary="Remove an account with its sessions and tokens")
def remove_user(caller: Administers, name: UserInPath, db: Db) -> None:
    service.remove_user(db, caller, name)


@router.get("/tokens", summary="List one's tokens; for an administrator, everybody's")
def list_tokens(caller: SignedIn, db: Db) -> Page[schemas.TokenInfo]:
    return Page(items=account.list_tokens(db, caller))


@router.post("/tokens", status_code=201, summary="Make a token")
def add_token(caller: SignedIn, new: schemas.NewToken, db: Db) -> schemas.IssuedToken:
    return account.add_token(db, caller, new)


@router.delete("/tokens/{token_id}", status_code=204, summary="Revoke a token")
def revoke_token(caller: SignedIn, token_id: Annotated[int, Path(ge=1, lt=2**53)], db: Db) -> None:
    account.revoke_token(db, caller, token_id)


@router.get("/settings/oidc", summary="The identity provider's settings")
def get_oidc_settings(_: Administers, db: Db) -> OidcInfo:
    return options.load(db, OidcStored).shown()


@router.put("/settings/oidc", summary="Set the identity provider")
def put_oidc_settings(caller: Administers, change: OidcChange, db: Db, ctx: Ctx) -> OidcInfo:
    return oidc.configure(db, ctx, caller, change)
