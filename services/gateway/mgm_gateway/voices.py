"""Adding, listing and deleting voices, and turning a request's choice of voice into a prepared one."""

import asyncio
import re
import time
import unicodedata
from typing import TYPE_CHECKING, NamedTuple

from cachetools import TTLCache

from mgm_gateway import clips
from mgm_gateway.brains import Brains
from mgm_gateway.replicas import Pool
from mgm_gateway.settings import GatewaySettings
from mgm_gateway.storage import Storage
from mgm_omni.errors import AlreadyExists, Forbidden, InvalidRequest
from mgm_omni.media.audio import to_pcm16
from mgm_omni.media.resample import Samples
from mgm_omni.speech import INPUT_RATE_HZ
from mgm_protos.v1.common_pb2 import Media, Recording
from mgm_protos.v1.gateway_pb2 import SpeechOptions, Voice, VoiceSample
from mgm_protos.v1.vocoder_pb2 import Clip, PreparedVoice

if TYPE_CHECKING:
    from mgm_protos.v1.vocoder_pb2_grpc import VocoderAsyncStub

DEFAULT = "default"

_NAME = re.compile(r"\w[\w .-]{0,63}(?<! )")
_CACHED_VOICES, _CACHE_TTL_S = 512, 3600


class _Key(NamedTuple):
    tenant: str
    # A digest of the samples, or a stock name.
    clip: str
    fingerprint: str = ""


class Voices:
    def __init__(
        self, settings: GatewaySettings, storage: Storage, brains: Brains, vocoders: Pool["VocoderAsyncStub"]
    ) -> None:
        self._settings = settings
        self._storage = storage
        self._brains = brains
        self._vocoders = vocoders
        self._prepared: TTLCache[_Key, PreparedVoice] = TTLCache(_CACHED_VOICES, _CACHE_TTL_S)
        self._transcripts: TTLCache[_Key, str] = TTLCache(_CACHED_VOICES, _CACHE_TTL_S)

    async def add(self, tenant: str, name: str, sample: VoiceSample) -> Voice:
        name = _composed(name)
        if not _NAME.fullmatch(name):
            raise InvalidRequest("A voice's name is 1 to 64 letters, digits, spaces, dots, dashes or underscores.")
        if _stock_name(name) or name == DEFAULT:
            raise AlreadyExists(f"'{name}' is the name of a stock voice. Choose another.")
        if not sample.consent.strip():
            raise InvalidRequest(
                "A voice is stored only with the speaker's consent. Say in `consent` who gave it, and how."
            )
        samples = await asyncio.to_thread(clips.read_sample, sample, exact=self._settings.exact)
        voice = Voice(
            name=name,
            transcript=await self._transcript(tenant, sample, samples),
            consent=sample.consent,
            created_at=int(time.time()),
            duration_s=len(samples) / INPUT_RATE_HZ,
        )
        await self._storage.add_voice(tenant, voice, samples)
        return voice

    async def all(self, tenant: str) -> list[Voice]:
        return [*map(clips.stock_voice, clips.STOCK_NAMES), *await self._storage.voices(tenant)]

    async def delete(self, tenant: str, name: str) -> Voice:
        if _stock_name(name):
            raise Forbidden(f"'{name}' is a stock voice, which cannot be removed.")
        voice, digest = await self._storage.voice(tenant, _composed(name))
        await self._storage.delete_voice(tenant, voice.name)
        for cache in (self._prepared, self._transcripts):
            for key in [key for key in cache if (key.tenant, key.clip) == (tenant, digest)]:
                cache.pop(key, None)
        return voice

    async def resolve(
        self, tenant: str, options: SpeechOptions, fingerprint: str, *, with_transcript: bool
    ) -> tuple[PreparedVoice, str]:
        """Return the voice as the given speech model needs it, and its transcript."""
        if options.HasField("sample"):
            if not (options.sample.consent.strip() or self._settings.waive_consent):
                raise InvalidRequest("A voice is cloned only with the speaker's consent. State it in `consent`.")
            samples = await asyncio.to_thread(clips.read_sample, options.sample, exact=self._settings.exact)
            prepared = await self._prepare(tenant, samples, fingerprint)
            return prepared, await self._transcript(tenant, options.sample, samples) if with_transcript else ""
        name = self._settings.default_voice if options.voice in ("", DEFAULT) else _composed(options.voice)
        if stock := _stock_name(name):
            prepared = await self._prepare("", clips.stock_samples(stock), fingerprint, stock)
            return prepared, clips.stock_voice(stock).transcript
        voice, digest = await self._storage.voice(tenant, name)
        if cached := self._prepared.get(_Key(tenant, digest, fingerprint)):
            return cached, voice.transcript
        return await self._prepare(tenant, await self._storage.samples(tenant, name), fingerprint), voice.transcript

    async def _prepare(self, tenant: str, samples: Samples, fingerprint: str, stock_name: str = "") -> PreparedVoice:
        key = _Key(tenant, stock_name or clips.digest(samples), fingerprint)
        if (prepared := self._prepared.get(key)) is None:
            clip, pool = Clip(samples=samples.astype("<f4").tobytes(), stock_name=stock_name), self._vocoders
            prepared = await pool.call(lambda vocoder: vocoder.PrepareVoice(clip, metadata=pool.metadata), fingerprint)
            self._prepared[key._replace(fingerprint=prepared.fingerprint)] = prepared
        return prepared

    async def _transcript(self, tenant: str, sample: VoiceSample, samples: Samples) -> str:
        if sample.transcript.strip():
            return sample.transcript if self._settings.exact else sample.transcript.strip()
        key = _Key(tenant, clips.digest(samples))
        if (text := self._transcripts.get(key)) is None:
            pcm = to_pcm16(samples)
            heard = await self._brains.transcribe(Recording(media=Media(kind=Media.KIND_PCM, size=len(pcm))), pcm)
            if not heard.text:
                raise InvalidRequest("No speech was found in the voice clip. Record 3 to 10 s of clear speech.")
            stop = ("。" if heard.language == "zh" else ".") * heard.text[-1].isalnum()
            self._transcripts[key] = text = heard.text[0].upper() + heard.text[1:] + stop
        return text


def _stock_name(name: str) -> str | None:
    return name if name in clips.STOCK_NAMES else clips.ALIASES.get(name)


def _composed(name: str) -> str:
    """Keyboards and file systems spell an accented letter in two ways."""
    return unicodedata.normalize("NFC", name)
