"""The connection to Redis."""

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from mgm_omni.errors import SetupError

_TIMEOUT_S = 2


def connect_redis(url: str) -> Redis:
    """Connect on first use. A command is tried twice, so that a connection lost while idle does no harm."""
    timeouts = {"timeout": _TIMEOUT_S, "socket_timeout": _TIMEOUT_S, "socket_connect_timeout": _TIMEOUT_S}
    try:  # in a burst, this pool waits for a free connection where the default one fails
        return Redis.from_pool(BlockingConnectionPool.from_url(url, retry=Retry(NoBackoff(), 1), **timeouts))
    except ValueError as error:
        raise SetupError(f"--redis-url is not usable: {error}") from None
