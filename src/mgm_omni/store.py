"""The connection to Redis."""

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from mgm_omni.errors import SetupError

_TIMEOUT_S = 2


def connect_redis(url: str) -> Redis:
    """Connect on first use. A command is tried twice, so that a connection lost while idle does no harm."""
    try:
        return Redis.from_url(
            url, socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S, retry=Retry(NoBackoff(), 1)
        )
    except ValueError as error:
        raise SetupError(f"--redis-url is not usable: {error}") from None
