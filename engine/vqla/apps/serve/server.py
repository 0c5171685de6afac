"""The web server. It answers only on loopback, to its own page, at an address that holds a random token."""

import asyncio
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler

from vqla.apps.serve.library import Library
from vqla.apps.serve.picked_file import BLOCK_BYTES
from vqla.apps.serve.viewer import Viewer
from vqla.errors import VqlaError

STATIC = Path(__file__).parent / "static"
CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".csv": "text/csv",
    ".jsonl": "application/jsonl",
}
LOOPBACK_NAMES = {"127.0.0.1", "localhost", "[::1]"}
MOST_PAGES = 16
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        cause = error.strerror.partition(" (")[0] if isinstance(error, OSError) and error.strerror else error
        raise VqlaError(f"cannot listen on port {port} ({cause}); choose another, or leave out --port") from None


def serve(library: Library, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    # The token is in the path, since a cookie would also be sent to every other server on this machine.
    token = secrets.token_urlsafe(24)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
    app = _Site(library, token).application()
    web.run_app(app, sock=listener, print=lambda _: announce(address), access_log=None, shutdown_timeout=0.2)


class _Site:
    def __init__(self, library: Library, token: str) -> None:
        self._library, self._token = library, token
        self._files = {path.name: path.read_bytes() for path in STATIC.iterdir() if path.suffix in CONTENT_TYPES}
        self._sockets: set[web.WebSocketResponse] = set()

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/{token}", self._add_slash)
        app.router.add_get("/{token}/socket", self._converse)
        app.router.add_get(r"/{token}/download/{key:[0-9]{1,9}}.{format:csv|jsonl}", self._download, allow_head=False)
        app.router.add_get("/{token}/{name:[^/]*}", self._file)
        app.on_response_prepare.append(self._add_headers)
        app.on_shutdown.append(self._hang_up)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # The port is not checked, since an SSH tunnel may change it. Another name means a rebound domain.
        host = request.headers.get("Host", "")
        name, _, port = host.rpartition(":")
        if (name if port.isdigit() else host).lower() not in LOOPBACK_NAMES:
            raise web.HTTPForbidden(text="This server answers only to 127.0.0.1 and localhost.\n")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="This server answers only its own page.\n")
        token = request.match_info.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(token, self._token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that `vqla serve` printed. It is new at each start.\n")
        return await handler(request)

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    async def _add_slash(self, _: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{self._token}/")

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in self._files:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=CONTENT_TYPES[Path(name).suffix], charset="utf-8")

    async def _converse(self, request: web.Request) -> web.WebSocketResponse:
        page = web.WebSocketResponse(compress=False, max_msg_size=2 * BLOCK_BYTES, timeout=0.2)
        await page.prepare(request)
        if len(self._sockets) >= MOST_PAGES:
            reason = f"It already serves {MOST_PAGES} pages. Close one, and reload this."
            await page.close(code=WSCloseCode.TRY_AGAIN_LATER, message=reason.encode())
            return page
        self._sockets.add(page)
        try:
            await Viewer(page, self._library).run()
        finally:
            self._sockets.discard(page)
        return page

    async def _download(self, request: web.Request) -> web.StreamResponse:
        source, suffix = self._library.published.get(int(request.match_info["key"])), request.match_info["format"]
        if source is None:
            raise web.HTTPNotFound
        try:
            asked = self._library.questions.numbers(filter(None, request.query.get("q", "").split(",")))
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        journal = source.journal
        stem = Path(journal.name).stem.encode(errors="replace").decode()
        name = f"{stem}{'' if source.scanned == 1 else '-partial'}.{suffix}"
        response = web.StreamResponse(
            headers={"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, '')}"}
        )
        response.content_type, response.charset = CONTENT_TYPES[f".{suffix}"], "utf-8"
        parts = (journal.csv if suffix == "csv" else journal.jsonl)(self._library.questions, asked)
        with suppress(ConnectionError):  # the user called it off
            await response.prepare(request)
            while (part := await asyncio.to_thread(next, parts, None)) is not None:
                await response.write(part.encode(errors="backslashreplace"))
        return response

    async def _hang_up(self, _: web.Application) -> None:
        await asyncio.gather(*(page.close(code=WSCloseCode.GOING_AWAY) for page in list(self._sockets)))
