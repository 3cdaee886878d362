"""Uploads, which settings name by reference."""

from pathlib import Path

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.commands import Call, Command, arg

files = Command("files", "Uploaded certificates, keys and lists")
files.plain("list", "List them", "GET /files", "name kind bytes in_use reference", default=True)


@files.verb(
    "upload",
    "Upload a file, and print what a setting says to name it",
    arg("file", type=inputs.existing_file),
    arg("--kind", "a key or a password cannot be read back (key)", choices=("key", "certificates", "password", "list")),
)
def upload(call: Call) -> None:
    reference = stored(call, call.args.file, call.args.kind or "key")
    call.out.done({"reference": reference}, reference)


def stored(call: Call, file: Path, kind: str) -> str:
    return str(call.api.upload("POST", "/files", file, params={"kind": kind, "name": file.name})["reference"])


COMMANDS = [files]
