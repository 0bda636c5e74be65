"""Text to sound through the mouth and the vocoder, moving to another replica whenever one fails."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

import grpc

from mgm_gateway.replicas import MAX_TRIES, Pool
from mgm_omni.errors import Unavailable
from mgm_omni.speech import OUTPUT_RATE_HZ, check_text_length, in_hops, pcm_seconds
from mgm_omni.streams import background, merged
from mgm_protos.v1.gateway_pb2 import Audio, Event
from mgm_protos.v1.mouth_pb2 import Hop, SpeakRequest
from mgm_protos.v1.vocoder_pb2 import PreparedVoice, RenderReply, RenderRequest

if TYPE_CHECKING:
    from mgm_protos.v1.mouth_pb2_grpc import MouthAsyncStub
    from mgm_protos.v1.vocoder_pb2_grpc import VocoderAsyncStub

_SHORT_SILENCE = bytes(OUTPUT_RATE_HZ // 2)  # a quarter of a second


class Text:
    """What is to be spoken, as far as it is known. It is kept whole, for a mouth that takes over."""

    def __init__(self, whole: str | None = None) -> None:
        self._deltas: list[str] = []
        self._grew = asyncio.Event()
        self._characters = 0
        self._ended = self.is_whole = whole is not None
        self.add(whole or "")

    def add(self, delta: str) -> None:
        self._characters += len(delta)
        check_text_length(self._characters)
        self._deltas.append(delta)
        self._grew.set()

    def end(self) -> None:
        self._ended = True
        self._grew.set()

    async def requests(self) -> AsyncGenerator[SpeakRequest, None]:
        sent = 0
        while sent < len(self._deltas) or not self._ended:
            if news := self._deltas[sent:]:
                sent += len(news)
                yield SpeakRequest(text="".join(news))
            else:
                self._grew.clear()
                await self._grew.wait()
        yield SpeakRequest(end_of_text=True)


@dataclass(kw_only=True)
class Speech:
    """One stream of speech."""

    mouths: Pool["MouthAsyncStub"]
    vocoders: Pool["VocoderAsyncStub"]
    tenant: str
    voice: PreparedVoice
    voice_transcript: str
    temperature: float | None
    seed: int
    live: bool
    # When a listener who began with the first sample will have heard all that was sent.
    _dry_at_s: float | None = None

    def of_text(self, text: Text) -> AsyncGenerator[Event, None]:
        return self._rendered(self._hops(text))

    def of_tokens(self, tokens: Iterable[int]) -> AsyncGenerator[Event, None]:
        return self._rendered(_as_hops(list(tokens)))

    def _slack_s(self) -> float | None:
        if not self.live:
            return None
        return 0 if self._dry_at_s is None else self._dry_at_s - time.monotonic()

    async def _rendered(self, hops: AsyncGenerator[Hop, None]) -> AsyncGenerator[Event, None]:
        carry = b""
        async with aclosing(hops):
            async for hop in hops:
                for warning in hop.warnings:
                    yield Event(warning=warning)
                reply = await self._render(hop, carry)
                carry, pcm = reply.carry, reply.pcm
                if hop.final and not pcm and self._dry_at_s is None:  # nothing to say still makes a valid file
                    yield Event(warning="The text has nothing to say once its markup is gone.")
                    pcm = _SHORT_SILENCE
                if pcm:
                    self._dry_at_s = max(self._dry_at_s or 0, time.monotonic()) + pcm_seconds(pcm)
                if pcm or hop.tokens:
                    yield Event(audio=Audio(pcm=pcm, tokens=hop.tokens, characters_done=hop.characters_done))

    async def _render(self, hop: Hop, carry: bytes) -> RenderReply:
        request = RenderRequest(
            voice=self.voice, tokens=hop.tokens, carry=carry, final=hop.final, seed=self.seed, slack_s=self._slack_s()
        )
        pool = self.vocoders
        return await pool.call(lambda vocoder: vocoder.Render(request, metadata=pool.metadata), self.voice.fingerprint)

    async def _hops(self, text: Text) -> AsyncGenerator[Hop, None]:
        utterance_id, received, failures = uuid.uuid4().hex, 0, 0
        for epoch in count():
            await self.mouths.wait_for(self.voice.fingerprint)
            start = SpeakRequest.Start(
                utterance_id=utterance_id,
                epoch=epoch,
                tokens_received=received,
                fingerprint=self.voice.fingerprint,
                tenant=self.tenant,
                voice_tokens=self.voice.tokens,
                voice_transcript=self.voice_transcript,
                temperature=self.temperature,
                seed=self.seed,
                slack_s=self._slack_s(),
                whole_text=text.is_whole,
            )
            try:
                async with aclosing(self._hops_from_one_mouth(start, text)) as hops:
                    async for hop in hops:
                        received, failures = received + len(hop.tokens), 0
                        yield hop
                return
            except Unavailable:
                if (failures := failures + 1) == MAX_TRIES:
                    raise

    async def _hops_from_one_mouth(self, start: SpeakRequest.Start, text: Text) -> AsyncGenerator[Hop, None]:
        taken = asyncio.Semaphore(0)

        async def receipts() -> AsyncGenerator[SpeakRequest, None]:
            while await taken.acquire():
                yield SpeakRequest(hop_taken=True)

        async def send(call: grpc.aio.StreamStreamCall[SpeakRequest, Hop]) -> None:
            await call.write(SpeakRequest(start=start))
            async with aclosing(merged(text.requests(), receipts(), ahead=1)) as requests:
                async for request in requests:
                    await call.write(request)

        async with self.mouths.lease(start.fingerprint) as mouth:
            call = mouth.Speak(metadata=self.mouths.metadata)
            try:
                async with background(send(call)):
                    async for hop in call:
                        taken.release()
                        yield hop
                        if hop.final:
                            await call.code()  # the mouth deletes its log; if it fails now, nothing is lost
                            return
            finally:
                call.cancel()
        raise Unavailable("The mouth stopped before the end of the text. Try again.")


async def _as_hops(tokens: list[int]) -> AsyncGenerator[Hop, None]:
    async def all_at_once() -> AsyncGenerator[list[int], None]:
        yield tokens

    async for hop, final in in_hops(all_at_once()):
        yield Hop(tokens=hop, final=final)
