"""What the gateway keeps in Redis for each tenant: voices, and the transcripts of recent spoken replies.

A voice is kept as its clip and transcript, never as tokens, so it outlives a change of speech model.
"""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from redis.asyncio import Redis
from redis.exceptions import RedisError

from mgm_gateway import clips
from mgm_omni.errors import AlreadyExists, InvalidRequest, NotFound, OmniError, Unavailable
from mgm_omni.media.resample import Samples
from mgm_protos.v1.gateway_pb2 import Voice

VOICE_FORMAT = 1
MAX_VOICES = 1000
REPLY_TTL_S = 3600

_REWRITE_PATIENCE_S = 10
_FIELDS = ("name", "transcript", "consent", "created_at", "duration_s")
# KEYS: the records and the clips. ARGV: the name, its record, its clip and the limit. Safe to repeat.
_ADD = """
local known = redis.call('HGET', KEYS[1], ARGV[1])
if known and known ~= ARGV[2] then return 'taken' end
if not known and redis.call('HLEN', KEYS[1]) >= tonumber(ARGV[4]) then return 'full' end
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
return 'added'
"""


class StoredVoice(NamedTuple):
    voice: Voice
    digest: str


class Storage:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def add_voice(self, tenant: str, voice: Voice, samples: Samples) -> None:
        record = {"format": VOICE_FORMAT, "digest": clips.digest(samples)} | {f: getattr(voice, f) for f in _FIELDS}
        keys = [_key(tenant, "voices"), _key(tenant, "clips")]
        arguments = (voice.name, json.dumps(record), samples.astype("<f4").tobytes(), MAX_VOICES)
        with _reaching_redis():
            outcome = await self._redis.register_script(_ADD)(keys, arguments)
        if outcome == b"taken":
            raise AlreadyExists(f"There is already a voice '{voice.name}'. Remove it first, or choose another name.")
        if outcome == b"full":
            raise InvalidRequest(f"You have the most voices allowed, {MAX_VOICES}. Remove one first.")

    async def voice(self, tenant: str, name: str) -> StoredVoice:
        with _reaching_redis():
            return _parse(_found(await self._redis.hget(_key(tenant, "voices"), name), name))

    async def voices(self, tenant: str) -> list[Voice]:
        with _reaching_redis():
            records = await self._redis.hvals(_key(tenant, "voices"))
        return sorted((_parse(record).voice for record in records), key=lambda voice: voice.name)

    async def samples(self, tenant: str, name: str) -> Samples:
        with _reaching_redis():
            return np.frombuffer(_found(await self._redis.hget(_key(tenant, "clips"), name), name), "<f4")

    async def delete_voice(self, tenant: str, name: str) -> None:
        with _reaching_redis():
            both = self._redis.pipeline()
            both.hdel(_key(tenant, "voices"), name)
            both.hdel(_key(tenant, "clips"), name)
            await both.execute()
        with suppress(RedisError, TimeoutError):  # a managed Redis may not allow this
            async with asyncio.timeout(_REWRITE_PATIENCE_S):
                await self._rewrite_journal()

    async def remember_reply(self, tenant: str, audio_id: str, transcript: str) -> None:
        with _reaching_redis():
            await self._redis.set(_key(tenant, f"reply:{audio_id}"), transcript, ex=REPLY_TTL_S)

    async def reply(self, tenant: str, audio_id: str) -> str:
        with _reaching_redis():
            transcript = await self._redis.get(_key(tenant, f"reply:{audio_id}"))
        if not isinstance(transcript, bytes):
            raise InvalidRequest("An assistant message's audio id is unknown or expired. Send its text as content.")
        return transcript.decode()

    async def _rewrite_journal(self) -> None:
        """Redis's append-only file holds all that was ever written, deleted clips too, until it is rewritten."""

        async def settled() -> bool:
            while (state := await self._redis.info("persistence"))["aof_rewrite_in_progress"]:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            return bool(state["aof_enabled"])

        if await settled():
            await self._redis.bgrewriteaof()
            await settled()


def _key(tenant: str, name: str) -> str:
    return f"mgm:tenant:{{{quote(tenant, safe='')}}}:{name}"


def _found(value: bytes | str | None, name: str) -> bytes:
    if not isinstance(value, bytes):
        raise NotFound(f"There is no voice '{name[:80]}'. Use one of {', '.join(clips.STOCK_NAMES)}, or add it first.")
    return value


def _parse(stored: bytes | str) -> StoredVoice:
    record = json.loads(stored)
    if record["format"] != VOICE_FORMAT:
        raise OmniError(f"A voice was stored in format {record['format']} by a later release. Upgrade the gateway.")
    return StoredVoice(Voice(**{field: record[field] for field in _FIELDS}), record["digest"])


@contextmanager
def _reaching_redis() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise Unavailable(f"Redis, which holds the voices, is not usable ({type(error).__name__}).") from None
