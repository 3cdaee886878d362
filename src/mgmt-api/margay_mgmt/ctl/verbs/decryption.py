"""The switch that stops all decryption, and what the box has learnt about clients."""

from margay_mgmt.ctl.commands import Call, Command, arg

_COMMENT = arg("-m --comment", default="")

decryption = Command("decryption", "Stop or resume all decryption")
decryption.plain("status", "Say whether it is on", "GET /decryption", default=True)


@decryption.verb("stop", "Stop it at once", _COMMENT)
def stop(call: Call) -> None:
    call.out.show(call.api.send("PUT", "/decryption", {"decrypting": False, "comment": call.args.comment}))


@decryption.verb("resume", "Resume it", _COMMENT)
def resume(call: Call) -> None:
    call.out.show(call.api.send("PUT", "/decryption", {"decrypting": True, "comment": call.args.comment}))


suggestions = Command("suggestions", "Pinned applications, clients without the CA, and broken origins")
suggestions.plain("list", "List them", "GET /suggestions", "id kind name client count advice", default=True)
suggestions.plain("dismiss", "Hide one for 30 days", "PUT /suggestions/{id}/dismissal")
suggestions.plain("recall", "Show one again", "DELETE /suggestions/{id}/dismissal")

exemptions = Command("exemptions", "The bypasses that pinning clients have earned")
exemptions.plain("list", "List them", "GET /exemptions", default=True)
exemptions.plain("end", "End one", "DELETE /exemptions/{id}")

COMMANDS = [decryption, suggestions, exemptions]
