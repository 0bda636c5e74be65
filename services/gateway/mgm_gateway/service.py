"""Starting the gateway's two listeners."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from mgm_gateway.access import Access
from mgm_gateway.gateway import Gateway
from mgm_gateway.grpc_api import GrpcApi
from mgm_gateway.http.app import make_app
from mgm_gateway.settings import PORT, GatewaySettings
from mgm_omni import rpc
from mgm_omni.errors import SetupError
from mgm_omni.store import connect_redis
from mgm_protos.v1 import gateway_pb2, gateway_pb2_grpc

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(settings: GatewaySettings) -> AsyncIterator[None]:
    access, port = Access(settings), settings.port or PORT
    async with AsyncExitStack() as stack:
        gateway = Gateway(settings, await stack.enter_async_context(connect_redis(settings.redis_url)))
        for pool in gateway.pools:
            await stack.enter_async_context(pool.watching())
        listener = stack.enter_context(_listen(settings, port))
        grpc_address = settings.address(settings.grpc_port or port + 1) + ".grpc" * (listener.family == socket.AF_UNIX)
        register = partial(gateway_pb2_grpc.add_GatewayServicer_to_server, GrpcApi(gateway, access))
        await stack.enter_async_context(rpc.serving(grpc_address, gateway_pb2.DESCRIPTOR, register))
        await stack.enter_async_context(_serving_http(make_app(settings, gateway, access), listener))
        log.info("The gateway listens for HTTP on %s", settings.address(port))
        yield


def _listen(settings: GatewaySettings, port: int) -> socket.socket:
    try:
        if settings.host.startswith("unix:"):
            return socket.create_server(settings.host.removeprefix("unix:"), family=socket.AF_UNIX)
        listener = socket.create_server(
            (settings.host, port), family=socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise SetupError(f"Cannot listen on {settings.address(port)}: {error}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process stops both listeners together."""
        yield


@asynccontextmanager
async def _serving_http(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=rpc.SHUTDOWN_GRACE_S
    )
    logging.getLogger("uvicorn").setLevel(logging.WARNING)
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running
