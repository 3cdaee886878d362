"""The files that streams publish."""

from margay_mgmt.ctl import inputs
from margay_mgmt.ctl.client import segment
from margay_mgmt.ctl.commands import Call, Command, arg

MOST_LISTED = 100_000

content = Command("content", "The files that streams publish")


@content.verb("list", "List them", default=True)
def list_files(call: Call) -> None:
    call.out.show(call.api.pages("/content", MOST_LISTED), ["folder", "path", "bytes", "modified"])


@content.verb(
    "put",
    "Publish a file",
    arg("folder"),
    arg("file", type=inputs.existing_file),
    arg("--path", help="its path in the folder; by default the file's name"),
)
def put(call: Call) -> None:
    address = _address(call.args.folder, call.args.path or call.args.file.name)
    stored = call.api.upload("PUT", address, call.args.file)
    call.out.done(stored, f"Published {stored['bytes']:,} bytes.")


@content.verb("remove", "Withdraw a file", arg("folder"), arg("path"))
def remove(call: Call) -> None:
    call.api.send("DELETE", _address(call.args.folder, call.args.path))
    call.out.done({}, "Done.")


def _address(folder: str, path: str) -> str:
    return "/content/" + "/".join(map(segment, [folder, *path.lstrip("/").split("/")]))


COMMANDS = [content]
