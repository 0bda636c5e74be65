"""The replicas of one model service: which are up, what they run, and which takes the next call."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import grpc

from mgm_omni import rpc
from mgm_omni.errors import InvalidRequest, Unauthenticated, Unavailable
from mgm_omni.settings import NONE
from mgm_omni.streams import background
from mgm_protos.v1.common_pb2 import DescribeRequest, ReplicaInfo

log = logging.getLogger(__name__)

Stub = TypeVar("Stub")
T = TypeVar("T")

# How many replicas in a row may fail one piece of work.
MAX_TRIES = 4

_POLL_S = 1.0
_DESCRIBE_TIMEOUT_S = 10
_PATIENCE_S = 3  # for a replica to come up


@dataclass(eq=False)
class Replica(Generic[Stub]):
    address: str
    stub: Stub
    info: ReplicaInfo | None = None  # None while it is down
    calls: int = 0  # from this gateway


class Pool(Generic[Stub]):
    def __init__(self, role: str, addresses: Sequence[str], stub_type: Callable[[Any], Stub], secret: str) -> None:
        self.role = role
        self.metadata = rpc.secret_metadata(secret)
        self._channels = [rpc.connect(address) for address in addresses]
        self.replicas = [Replica(address, stub_type(c)) for address, c in zip(addresses, self._channels, strict=True)]
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            for channel, replica in zip(self._channels, self.replicas, strict=True):
                await stack.enter_async_context(channel)
                await stack.enter_async_context(background(self._watch(replica)))
            yield self

    def up(self, fingerprint: str | None = None) -> list[Replica[Stub]]:
        return [r for r in self.replicas if r.info is not None and fingerprint in (None, r.info.fingerprint)]

    def models(self) -> list[str]:
        return [replica.info.model for replica in self.replicas if replica.info and replica.info.model != NONE]

    async def wait_for(self, fingerprint: str | None = None) -> list[Replica[Stub]]:
        if not self.replicas:
            raise InvalidRequest(f"This server runs without a {self.role}, which the request needs.")
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S), self._changed:
                return await self._changed.wait_for(lambda: self.up(fingerprint))
        raise Unavailable(f"No {self.role} is up{' with the model in use' * bool(self.up())}. Try again shortly.")

    @asynccontextmanager
    async def lease(self, fingerprint: str | None = None) -> AsyncIterator[Stub]:
        """Lend the least busy replica. gRPC failures in the block come out as our own errors."""
        replica = min(await self.wait_for(fingerprint), key=lambda r: (r.calls, r.info and r.info.active))
        replica.calls += 1
        try:
            yield replica.stub
        except grpc.aio.AioRpcError as failure:
            error = rpc.error_from(failure)
            if isinstance(error, Unavailable):
                log.warning("The %s at %s failed a call: %s", self.role, replica.address, error)
                if failure.code() == grpc.StatusCode.UNAVAILABLE:
                    replica.info = None
                raise Unavailable(f"The {self.role} went away. Try again shortly.") from None
            raise error from None
        finally:
            replica.calls -= 1

    async def call(self, make: Callable[[Stub], Awaitable[T]], fingerprint: str | None = None) -> T:
        """Make a call that any replica can take over if the first one fails."""
        for _ in range(MAX_TRIES - 1):
            await self.wait_for(fingerprint)
            with suppress(Unavailable):
                async with self.lease(fingerprint) as stub:
                    return await make(stub)
        async with self.lease(fingerprint) as stub:
            return await make(stub)

    async def _watch(self, replica: Replica[Any]) -> None:
        while True:
            try:
                replica.info = await replica.stub.Describe(
                    DescribeRequest(),
                    metadata=self.metadata,
                    timeout=_DESCRIBE_TIMEOUT_S,
                    wait_for_ready=replica.info is None,
                )
            except grpc.aio.AioRpcError as failure:
                error = rpc.error_from(failure)
                if replica.info is not None or isinstance(error, Unauthenticated):
                    log.warning("The %s at %s is not usable: %s", self.role, replica.address, error)
                replica.info = None
            async with self._changed:
                self._changed.notify_all()
            await asyncio.sleep(_POLL_S)
