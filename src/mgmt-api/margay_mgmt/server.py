"""The process that serves the API to nginx."""

import os
import socket
from pathlib import Path

import uvicorn
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from margay_mgmt.app import create_app
from margay_mgmt.core import web
from margay_mgmt.core.context import Context, open_context
from margay_mgmt.core.logs import start_logging
from margay_mgmt.core.paths import short_path

# Longer than nginx keeps an idle connection, so that nginx never sends on one that is being closed.
KEEP_ALIVE_SECONDS = 75


class BehindNginx:
    """Believes the header with the client's address, because only nginx can reach the socket."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            address = Headers(scope=scope).get(web.CLIENT_HEADER, "").removeprefix("::ffff:")
            scope = {**scope, "scheme": "https", "client": (address, 0) if address else None}
        await self.app(scope, receive, send)


def listen(folder: Path) -> socket.socket:
    file = folder / web.FOLDER / web.SOCKET
    file.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with short_path(file) as address:
        listener.bind(address)
    os.chown(file, -1, file.parent.stat().st_gid)  # nginx's group
    file.chmod(0o660)
    listener.listen()
    return listener


def serve(ctx: Context, listener: socket.socket) -> None:
    start_logging()
    config = uvicorn.Config(
        BehindNginx(create_app(ctx)),
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
        h11_max_incomplete_event_size=256 * 1024,
    )
    uvicorn.Server(config).run([listener])


def main() -> None:
    """Without the launcher, for the state folder in $MARGAY_STATE."""
    ctx = open_context()
    serve(ctx, listen(ctx.folder))


if __name__ == "__main__":
    main()
