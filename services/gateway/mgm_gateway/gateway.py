"""What the gateway does, apart from any transport. HTTP and gRPC are thin layers over this."""

import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from redis.asyncio import Redis

from mgm_gateway import checks
from mgm_gateway.brains import Brains
from mgm_gateway.metrics import Metrics
from mgm_gateway.replicas import Pool
from mgm_gateway.settings import GatewaySettings
from mgm_gateway.speech import Speech, Text
from mgm_gateway.storage import Storage
from mgm_gateway.voices import Voices
from mgm_omni.errors import InvalidRequest, Unavailable
from mgm_omni.rpc import Admission
from mgm_omni.speech import check_speakable
from mgm_omni.streams import merged
from mgm_protos.v1.brain_pb2 import GenerateRequest
from mgm_protos.v1.brain_pb2_grpc import BrainStub
from mgm_protos.v1.common_pb2 import Recording, Transcript
from mgm_protos.v1.gateway_pb2 import ChatRequest, Event, SpeakRequest, SpeechOptions, VocodeRequest
from mgm_protos.v1.mouth_pb2_grpc import MouthStub
from mgm_protos.v1.vocoder_pb2_grpc import VocoderStub

if TYPE_CHECKING:
    from mgm_protos.v1.brain_pb2_grpc import BrainAsyncStub
    from mgm_protos.v1.mouth_pb2_grpc import MouthAsyncStub
    from mgm_protos.v1.vocoder_pb2_grpc import VocoderAsyncStub

Events = AsyncGenerator[Event, None]

_EVENTS_AHEAD = 4


class Gateway:
    """Bad input fails a stream before its first event. Closing a stream cancels its work in every service."""

    def __init__(self, settings: GatewaySettings, redis: Redis) -> None:
        secret = settings.service_secret
        self.brains: Pool[BrainAsyncStub] = Pool("brain", settings.brains, BrainStub, secret)
        self.mouths: Pool[MouthAsyncStub] = Pool("mouth", settings.mouths, MouthStub, secret)
        self.vocoders: Pool[VocoderAsyncStub] = Pool("vocoder", settings.vocoders, VocoderStub, secret)
        self.pools: Sequence[Pool[Any]] = (self.brains, self.mouths, self.vocoders)
        self.metrics = Metrics(self.pools)
        self.storage = Storage(redis)
        self._admission = Admission(settings.max_requests)
        self._brain = Brains(self.brains)
        self.voices = Voices(settings, self.storage, self._brain, self.vocoders)

    def chat(self, tenant: str, start: ChatRequest.Start, files: list[bytes]) -> Events:
        return self._admitted("chat", self._chat(tenant, start, files))

    def speak(self, tenant: str, start: SpeakRequest.Start, deltas: AsyncIterator[str] | None = None) -> Events:
        """Speak the text of `start` or, if it has none, the deltas."""
        return self._admitted("speak", self._speak(tenant, start, deltas))

    def vocode(self, tenant: str, request: VocodeRequest) -> Events:
        return self._admitted("vocode", self._vocode(tenant, request))

    async def transcribe(self, recording: Recording, file: bytes) -> Transcript:
        checks.check_media(recording.media)
        with self._admission.admit():
            return await self._brain.transcribe(recording, file)

    async def _admitted(self, kind: str, events: Events) -> Events:
        with self._admission.admit():
            async with aclosing(self.metrics.observed(kind, events)) as observed:
                async for event in observed:
                    yield event

    async def _chat(self, tenant: str, start: ChatRequest.Start, files: list[bytes]) -> Events:
        checks.check_conversation(start.conversation)
        request = GenerateRequest.Start(conversation=start.conversation, tenant=tenant, live=not start.offline)
        text = Text()

        async def written() -> Events:
            async with aclosing(self._brain.generate(request, files)) as replies:
                async for reply in replies:
                    yield Event(finish=reply.finish) if reply.HasField("finish") else Event(text=reply.text)
                    text.add(reply.text)
            text.end()

        sources = [written()]
        if start.HasField("speech"):
            sources.append((await self._speech(tenant, start.speech, live=not start.offline)).of_text(text))
        async with aclosing(merged(*sources, ahead=_EVENTS_AHEAD)) as events:
            async for event in events:
                yield event

    async def _speak(self, tenant: str, start: SpeakRequest.Start, deltas: AsyncIterator[str] | None) -> Events:
        sources = []
        if start.text or deltas is None:
            check_speakable(start.text)
            text = Text(start.text)
        else:
            sources.append(_fed(text := Text(), deltas))
        sources.append((await self._speech(tenant, start.speech, live=not start.offline)).of_text(text))
        async with aclosing(merged(*sources, ahead=1)) as events:
            async for event in events:
                yield event

    async def _vocode(self, tenant: str, request: VocodeRequest) -> Events:
        if not request.tokens:
            raise InvalidRequest("The list of tokens is empty. Give the tokens of some speech.")
        speech = await self._speech(tenant, request.speech, live=False, with_mouth=False)
        async with aclosing(speech.of_tokens(request.tokens)) as events:
            async for event in events:
                yield event

    async def _speech(self, tenant: str, options: SpeechOptions, *, live: bool, with_mouth: bool = True) -> Speech:
        checks.check_temperature(options)
        fingerprint = await self._speech_model(with_mouth)
        voice, transcript = await self.voices.resolve(tenant, options, fingerprint, with_transcript=with_mouth)
        return Speech(
            mouths=self.mouths,
            vocoders=self.vocoders,
            tenant=tenant,
            voice=voice,
            voice_transcript=transcript,
            temperature=options.temperature if options.HasField("temperature") else None,
            seed=options.seed if options.HasField("seed") else secrets.randbits(63),
            live=live,
        )

    async def _speech_model(self, with_mouth: bool) -> str:
        """The fingerprint for a new stream. During a rollout, each model gets its vocoders' share."""
        if with_mouth:
            await self.mouths.wait_for()
        running = [replica.info.fingerprint for replica in await self.vocoders.wait_for() if replica.info]
        if paired := [fingerprint for fingerprint in running if not with_mouth or self.mouths.up(fingerprint)]:
            return secrets.choice(paired)
        raise Unavailable("No mouth and vocoder run the same model. Give both the same --speech-model and --exact.")


async def _fed(text: Text, deltas: AsyncIterator[str]) -> Events:
    """A source with no events, whose errors end the stream."""
    sample = ""
    async for delta in deltas:
        text.add(delta)
        sample = sample or delta.strip()
    check_speakable(sample)
    text.end()
    return
    yield
