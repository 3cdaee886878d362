"""What to send to whoever helps."""

from margay_mgmt.ctl.commands import Call, arg, command


@command(
    "support-bundle",
    "Download the box's state, without secrets or browsing history",
    arg("-o --output", "margay-support.tar.gz by default", default="margay-support.tar.gz", metavar="FILE"),
)
def support_bundle(call: Call) -> None:
    call.api.download("POST", "/support-bundle", call.args.output)


COMMANDS = [support_bundle]
