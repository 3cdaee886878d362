"""The CA and its rollover."""

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.commands import OUTPUT, SETTINGS, YES, Call, Command, arg

_FORMATS = ("pem", "der", "chain", "csr", "mobileconfig", "crl")

ca = Command("ca", "The CA and its rollover")
ca.plain("list", "List the CAs", "GET /ca", "id stage subject days_left key=key.state steps", default=True)
ca.plain("show", "Show one", "GET /ca/{id}")
ca.plain("clients", "The clients that accept or refuse one", "GET /ca/{id}/clients")
ca.plain("activate", "Let one sign for all clients", "POST /ca/{id}/activate")
ca.plain("rollback", "End the canary, or else return to the previous CA", "POST /ca/rollback")
ca.plain("discard", "Forget a pending or staged CA", "DELETE /ca/{id}")
ca.plain("verify-ledger", "Check the ledger's chain of hashes", "POST /ca/ledger/verify")


@ca.verb("generate", "Make a new root, and stage it", SETTINGS)
def generate(call: Call) -> None:
    call.out.show(call.api.slowly("Making a key", "POST", "/ca/generate", call.settings))


@ca.verb("csr", "Make a key, and print a request for your own CA to sign", SETTINGS)
def request(call: Call) -> None:
    answer = call.api.slowly("Making a key", "POST", "/ca/csr", call.settings)
    call.out.done(answer, *answer["csr"].splitlines())


@ca.verb(
    "import",
    "Check a CA from files, and stage it",
    arg("files", nargs="+", type=inputs.existing_file),
    arg("--set", "such as file_passphrase=-", dest="settings", action="append", default=[], metavar="KEY=VALUE"),
)
def import_(call: Call) -> None:
    body = {"files": [inputs.encoded(file) for file in call.args.files]} | call.settings
    call.out.show(call.api.slowly("Importing", "POST", "/ca/import", body))


@ca.verb("export", "A certificate, request or CRL", arg("id"), arg("--format", choices=_FORMATS, default="pem"), OUTPUT)
def export(call: Call) -> None:
    call.api.download("GET", call.path("/ca/{id}/export"), call.args.output, params={"format": call.args.format})


@ca.verb("canary", "Let a staged CA sign for some clients", arg("id"), arg("networks", nargs="+"))
def canary(call: Call) -> None:
    call.out.show(call.api.send("POST", call.path("/ca/{id}/canary"), {"networks": call.args.networks}))


@ca.verb("retire", "Destroy the key of a CA that was replaced", arg("id"), SETTINGS, YES)
def retire(call: Call) -> None:
    if not call.args.yes:
        inputs.agree(f"Destroy the key of {call.args.id} for ever?")
    call.out.show(call.api.send("POST", call.path("/ca/{id}/retire"), call.settings))


@ca.verb("unlock", "Give the keys' passphrase, or a token's PIN")
def unlock(call: Call) -> None:
    call.out.show(call.api.send("POST", "/ca/unlock", {"passphrase": inputs.secret("Passphrase or PIN")}))


@ca.verb("issued", "Say whether a certificate was issued here", arg("file", type=inputs.existing_file))
def issued(call: Call) -> None:
    call.out.show(
        call.api.slowly("Searching", "POST", "/ca/ledger/find", {"certificate": inputs.encoded(call.args.file)})
    )


COMMANDS = [ca]
