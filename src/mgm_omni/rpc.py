"""gRPC plumbing: servers with health, reflection and error mapping, and channels to them."""

import asyncio
import hmac
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import FileDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from mgm_omni.errors import OmniError, Overloaded, SetupError, Unauthenticated, Unavailable
from mgm_omni.settings import ServiceSettings

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
Register = Callable[[grpc.aio.Server], None]

MAX_MESSAGE_BYTES = 64 << 20
SHUTDOWN_GRACE_S = 5
_SECRET_KEY = "mgm-secret"
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A frozen process or a dead node closes no connection. Only an unanswered ping shows that it is gone.
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
]
_ERROR_OF_CODE = {kind.grpc_code: kind for kind in OmniError.__subclasses__() if kind is not SetupError}


def _pings(every_ms: int, patience_ms: int) -> list[tuple[str, int]]:
    return [
        ("grpc.keepalive_time_ms", every_ms),
        ("grpc.keepalive_timeout_ms", patience_ms),
        ("grpc.http2.ping_timeout_ms", patience_ms),
    ]


def connect(address: str) -> grpc.aio.Channel:
    """Open a channel that notices quickly when its server comes up or comes back."""
    options = [
        *_OPTIONS,
        *_pings(every_ms=1000, patience_ms=4000),
        ("grpc.enable_http_proxy", 0),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 200),
    ]
    return grpc.aio.insecure_channel(address, options)


def secret_metadata(secret: str) -> tuple[tuple[str, str], ...]:
    return ((_SECRET_KEY, secret),)


def metadata_value(context: Context, key: str) -> str:
    return next((str(value) for name, value in context.invocation_metadata() or () if name == key), "")


def error_from(failure: grpc.aio.AioRpcError) -> OmniError:
    """Recover the error that a service raised."""
    # A write that fails on a closing call replaces the call's real status with this one.
    status_lost = "Internal error from Core" in (failure.details() or "")
    if status_lost or failure.code() in (grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED):
        return Unavailable(failure.details())
    return _ERROR_OF_CODE.get(failure.code().name, OmniError)(failure.details())


class Admission:
    """Counts the requests in progress, and refuses those past a limit."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.active = 0

    @contextmanager
    def admit(self, *, begun: bool = False) -> Iterator[None]:
        """Work for a stream that has `begun` is never refused."""
        if self.active >= self.limit and not begun:
            raise Overloaded(f"The server is at its limit of {self.limit} requests. Try again shortly.")
        self.active += 1
        try:
            yield
        finally:
            self.active -= 1


class _Boundary(grpc.aio.ServerInterceptor):
    """Checks the secret, turns errors into statuses, and closes a reply stream as soon as its call ends."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        handler = await continuation(details)
        if handler is None or details.method.startswith("/grpc."):
            return handler
        shape = "_".join("stream" if s else "unary" for s in (handler.request_streaming, handler.response_streaming))
        method = getattr(handler, shape)

        async def call(request: Any, context: Context) -> Any:
            try:
                self._check_secret(context)
                if not handler.response_streaming:
                    return await method(request, context)
                async with aclosing(method(request, context)) as replies:
                    async for reply in replies:
                        await context.write(reply)
            except OmniError as error:
                await context.abort(grpc.StatusCode[error.grpc_code], str(error))
            except (grpc.aio.InternalError, grpc.aio.UsageError):
                log.debug("The caller of %s went away", details.method)
            except Exception:
                log.exception("%s failed", details.method)
                await context.abort(grpc.StatusCode.INTERNAL, "The server failed. Its log has the cause.")

        return handler._replace(**{shape: call})

    def _check_secret(self, context: Context) -> None:
        if self._secret and not hmac.compare_digest(metadata_value(context, _SECRET_KEY).encode(), self._secret):
            raise Unauthenticated("Wrong service secret. Give every service the same --service-secret.")


@asynccontextmanager
async def serving(address: str, proto: FileDescriptor, register: Register, secret: str = "") -> AsyncIterator[None]:
    """Serve the services of `proto`, which `register` adds, for the length of the block."""
    options = [*_OPTIONS, *_pings(every_ms=30_000, patience_ms=30_000), ("grpc.so_reuseport", 0)]
    server = grpc.aio.server(interceptors=[_Boundary(secret)], options=options)
    register(server)
    names = [service.full_name for service in proto.services_by_name.values()]
    status = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise SetupError(f"Cannot listen on {address}. Stop what is using it, or choose another port.") from None
    await server.start()
    for name in names:
        await status.set(name, health_pb2.HealthCheckResponse.SERVING)
    log.info("%s listens for gRPC on %s", ", ".join(names), address)
    try:
        yield
    finally:
        await status.enter_graceful_shutdown()
        await server.stop(SHUTDOWN_GRACE_S)


@asynccontextmanager
async def serving_model(
    settings: ServiceSettings, default_port: int, proto: FileDescriptor, register: Register
) -> AsyncIterator[None]:
    """Serve a model service, which off this machine answers only those who know the secret."""
    if not (settings.is_private or settings.service_secret):
        raise SetupError(f"Listening on {settings.host} needs a secret. Set MGM_SERVICE_SECRET on every service.")
    async with serving(settings.address(settings.port or default_port), proto, register, settings.service_secret):
        yield


async def until_stopped() -> None:
    """Wait for SIGTERM or SIGINT."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()
