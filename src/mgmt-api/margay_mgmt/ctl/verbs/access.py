"""Accounts, tokens and the audit."""

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.client import given
from margay_mgmt.ctl.commands import LIMIT, NODE, SETTINGS, Call, Command, arg, flag
from margay_mgmt.ctl.failure import Exit, Failure

users = Command("users", "Accounts")
users.plain("list", "List them", "GET /users", "name role sign_in totp disabled signed_in_at", default=True)
users.plain("remove", "Remove one, with its sessions and tokens", "DELETE /users/{name}")


@users.verb(
    "add",
    "Add one",
    arg("name"),
    arg("role", choices=("administrator", "operator", "auditor", "siem_reader")),
    flag("--no-password", "for an account that only has tokens"),
)
def add_user(call: Call) -> None:
    password = None if call.args.no_password else inputs.secret("New password", twice=True)
    user = call.api.send("POST", "/users", given(name=call.args.name, role=call.args.role, password=password))
    call.out.done(user, f"Added {user['name']}.")


@users.verb("set", "Change role, disabled or remove_totp", arg("name"), SETTINGS)
def change_user(call: Call) -> None:
    call.out.show(call.api.send("PATCH", call.path("/users/{name}"), call.settings))


@users.verb("password", "Give an account a new password, which revokes its tokens", arg("name"))
def reset_password(call: Call) -> None:
    body = {"password": inputs.secret("New password", twice=True)}
    call.out.done(call.api.send("PATCH", call.path("/users/{name}"), body), "The password is changed.")


tokens = Command("tokens", "API tokens")
tokens.plain("list", "List them", "GET /tokens", "id name user expires used_at scopes", default=True)
tokens.plain("revoke", "Revoke one", "DELETE /tokens/{id}")


@tokens.verb(
    "add",
    "Make one, and print its secret this once",
    arg("name"),
    arg("--scope", "may be repeated", action="append"),
    arg("--expires", "such as 90d", type=inputs.ahead),
    arg("--user", "the owner, if not you"),
)
def add_token(call: Call) -> None:
    body = given(name=call.args.name, scopes=call.args.scope, expires=call.args.expires, user=call.args.user)
    token = call.api.send("POST", "/tokens", body)
    call.out.done(token, token["secret"])


audit = Command("audit", "Who did what")


@audit.verb(
    "list",
    "Search it, the newest first",
    arg("--actor"),
    arg("--action"),
    arg("--since", type=inputs.ago),
    NODE,
    LIMIT,
    default=True,
)
def search(call: Call) -> None:
    args = call.args
    page = call.api.pages("/audit", args.limit, actor=args.actor, action=args.action, since=args.since, node=args.node)
    call.out.show(page, ["position", "time", "actor", "address", "action", "target", "node", "detail"])


@audit.verb("verify", "Check its hash chain", arg("--position", "of an entry noted earlier"), arg("--hash"))
def verify(call: Call) -> None:
    query = given(position=call.args.position, hash=call.args.hash)
    answer = call.api.slowly("Verifying", "GET", "/audit/verify", params=query)
    call.out.show(answer)
    if not answer["ok"]:
        raise Failure("The chain is broken.", Exit.REFUSED)


COMMANDS = [users, tokens, audit]
