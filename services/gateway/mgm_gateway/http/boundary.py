"""What every HTTP request passes through: access checks, a size limit, cancellation and the shape of errors."""

import asyncio
import logging
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mgm_gateway.access import Access
from mgm_omni.errors import OmniError, TooLarge
from mgm_omni.streams import background
from mgm_omni.uploads import MAX_UPLOAD_BYTES

log = logging.getLogger(__name__)

_MAX_BODY_BYTES = MAX_UPLOAD_BYTES * 4 // 3 + (32 << 20)  # files in base64, and the text around them
_OPEN_PATHS = ("/healthz", "/readyz")


def error_body(message: str, status: int) -> dict[str, Any]:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def error_response(message: str, status: int) -> JSONResponse:
    return JSONResponse(error_body(message, status), status, {"Retry-After": "1"} if status in (429, 503) else None)


class Boundary:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(receive, send)
        try:
            if scope["path"] not in _OPEN_PATHS:
                headers = Headers(scope=scope)
                self._access.check_browser(headers.get("host", ""), headers.get("origin", ""))
                scope.setdefault("state", {})["tenant"] = self._access.tenant(headers.get("authorization", ""))
                _check_body_size(int(headers.get("content-length", 0)))
            await exchange.run(self._app, scope)
        except OmniError as error:
            if exchange.answering:  # returning now breaks the connection, so the client cannot take it for the end
                log.warning("A streamed reply failed with %s", type(error).__name__)
            else:
                await error_response(str(error), error.http_status)(scope, receive, send)
        except Exception:
            log.exception("A request failed")
            if not exchange.answering:
                await error_response("The server failed. Its log has the cause.", 500)(scope, receive, send)


class _Exchange:
    """Runs a request, and cancels it as soon as its client leaves, whether or not the reply is streamed."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._body_bytes = 0
        self._body_read = asyncio.Event()
        self._answered = False
        self._until_client_leaves = asyncio.timeout(None)
        self.answering = False

    async def run(self, app: ASGIApp, scope: Scope) -> None:
        try:
            async with self._until_client_leaves, background(self._watch()):
                await app(scope, self._read, self._write)
        except TimeoutError:
            if not self._until_client_leaves.expired():
                raise

    async def _read(self) -> Message:
        if not self._body_read.is_set():
            message = await self._receive()
            if message["type"] == "http.request":
                self._body_bytes += len(message.get("body", b""))
                _check_body_size(self._body_bytes)
                if not message.get("more_body"):
                    self._body_read.set()
                return message
            self._body_read.set()
        return await asyncio.Future()  # `_watch` deals with a disconnection

    async def _write(self, message: Message) -> None:
        self.answering = True
        self._answered = message["type"] == "http.response.body" and not message.get("more_body")
        await self._send(message)

    async def _watch(self) -> None:
        await self._body_read.wait()
        await self._receive()
        if not self._answered:
            self._until_client_leaves.reschedule(0)


def _check_body_size(size: int) -> None:
    if size > _MAX_BODY_BYTES:
        raise TooLarge(f"The request's files are over {MAX_UPLOAD_BYTES >> 20} MiB. Send them in a compressed format.")
