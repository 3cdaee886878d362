"""The draft, commits and history."""

from typing import Any

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.client import given
from margay_mgmt.ctl.commands import LIMIT, OUTPUT, SETTINGS, YES, Call, Command, arg, flag

_COMMIT = (
    arg("-m --comment", default=""),
    arg("--confirm", "revert unless confirmed within this time, such as 5m", type=inputs.seconds, metavar="TIME"),
)
_REPLAYED = ["count", "client", "name", "port", "before=before.action", "after=after.action", "rule=after.rule"]

config = Command("config", "Edit the draft, commit it, and go back")
config.plain("status", "The revision in force, its countdown and the draft", "GET /config/status", default=True)


@config.verb("show", "The configuration in force")
def show(call: Call) -> None:
    call.out.show(call.api.get("/config")["document"])


@config.verb("draft", "The draft")
def draft(call: Call) -> None:
    call.out.show(call.api.get("/config/draft")["document"])


@config.verb("set", "Change settings in the draft; null restores a default", SETTINGS)
def change(call: Call) -> None:
    edited(call, call.api.edit_draft("PATCH", "/config/draft", call.settings))


@config.verb("discard", "Throw away everybody's edits", YES)
def discard(call: Call) -> None:
    now = call.api.get("/config/status")["draft"]
    if now["changes"] and not call.args.yes:
        inputs.agree(f"Discard {now['changes']} change(s)?")
    answer = call.api.send("DELETE", "/config/draft", headers={"If-Match": now["etag"]})
    call.out.done(answer, "The draft has no changes.")


@config.verb("diff", "What a commit would change, or what a revision did", arg("revision", type=int, nargs="?"))
def diff(call: Call) -> None:
    path = call.path("/config/revisions/{revision}/diff") if call.args.revision else "/config/draft/diff"
    response = call.api.request("GET", path)
    answer = response.json() | given(etag=response.headers.get("ETag"))
    call.out.done(answer, *(answer["text"].rstrip("\n") or "No changes.").split("\n"))


@config.verb("check", "Compile the draft and run its stored tests")
def check(call: Call) -> None:
    answer = call.api.slowly("Checking", "POST", "/config/draft/check")
    lines = ["Warning: management.clients would shut you out."] if answer["locks_out"] else []
    call.out.done(answer, *_remarks(answer), *lines, "The draft is valid.")


@config.verb("replay", "Recent flows whose verdict the draft would change", arg("--since", type=inputs.ago), LIMIT)
def replay(call: Call) -> None:
    body = given(since=call.args.since, limit=call.args.limit)
    answer = call.api.slowly("Replaying", "POST", "/config/draft/replay", body)
    call.out.done(answer, f"{answer['changed']:,} of {answer['flows']:,} flows would change.")
    if answer["items"] and not call.out.as_json:
        call.out.show(answer, _REPLAYED)


@config.verb("commit", "Put the draft in force", *_COMMIT, arg("--etag", "only if the draft is still this one"))
def commit(call: Call) -> None:
    etag = call.args.etag and call.args.etag.strip('"')
    headers = {"If-Match": f'"{etag}"'} if etag else call.api.draft_tag()
    committed(call, call.api.slowly("Committing", "POST", "/config/commit", _commit_body(call), headers=headers))


@config.verb("confirm", "Keep the pending revision")
def confirm(call: Call) -> None:
    committed(call, call.api.send("POST", "/config/confirm"))


@config.verb("revert", "Undo the pending revision now")
def revert(call: Call) -> None:
    committed(call, call.api.send("POST", "/config/revert"))


@config.verb("history", "Revisions, the newest first", LIMIT)
def history(call: Call) -> None:
    page = call.api.pages("/config/revisions", call.args.limit)
    call.out.show(page, ["number", "time", "kind", "state", "author", "comment"])


@config.verb(
    "rollback",
    "Put an earlier revision in force again",
    arg("revision", type=int),
    *_COMMIT,
    flag("--allow-sensitive", "even if it brings back a plaintext output or a weaker protection"),
)
def rollback(call: Call) -> None:
    body = _commit_body(call) | {"allow_sensitive": call.args.allow_sensitive}
    committed(call, call.api.edit_draft("POST", call.path("/config/revisions/{revision}/rollback"), body))


@config.verb(
    "export",
    "The configuration as a file",
    OUTPUT,
    arg("--format", choices=("toml", "json")),
    flag("--draft", "the draft"),
    arg("--revision", type=int),
)
def export(call: Call) -> None:
    syntax = call.args.format or ("json" if call.out.as_json or call.args.output.endswith(".json") else "toml")
    query = given(format=syntax, draft=call.args.draft, revision=call.args.revision)
    call.api.download("GET", "/config/export", call.args.output, params=query)


@config.verb("import", "Replace the draft with a TOML or JSON file", arg("file", type=inputs.existing_file))
def import_(call: Call) -> None:
    edited(call, call.api.upload("PUT", "/config/import", call.args.file, call.api.draft_tag()))


def edited(call: Call, answer: Any) -> None:
    call.out.done(answer or {}, "The draft is changed. See `margayctl config diff`, then `margayctl config commit`.")


def committed(call: Call, answer: Any) -> None:
    lines = [*_remarks(answer), f"Revision {answer['revision']['number']} is in force."]
    if rollout := answer.get("rollout"):
        lines.append(f"It goes on to the other nodes: `margayctl rollouts show {rollout} --wait 10m`.")
    if pending := answer["pending"]:
        lines.append(f"It reverts in {pending['seconds_left']:.0f} s, unless you run `margayctl config confirm`.")
    call.out.done(answer, *lines)


def _commit_body(call: Call) -> dict[str, Any]:
    return given(comment=call.args.comment, confirm_seconds=call.args.confirm)


def _remarks(answer: Any) -> list[str]:
    kinds = (("Warning", "warnings"), ("Sensitive", "sensitive"))
    return [f"{label}: {text}" for label, key in kinds for text in answer.get(key, [])]


COMMANDS = [config]
