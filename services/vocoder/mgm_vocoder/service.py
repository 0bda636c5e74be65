"""The vocoder's gRPC service."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Protocol

from mgm_omni import rpc
from mgm_omni.hub import check_fingerprint
from mgm_omni.settings import LITE, VOCODER_PORT
from mgm_protos.v1 import vocoder_pb2, vocoder_pb2_grpc
from mgm_protos.v1.common_pb2 import DescribeRequest, ReplicaInfo
from mgm_protos.v1.vocoder_pb2 import Clip, PreparedVoice, RenderReply, RenderRequest
from mgm_vocoder.settings import VocoderSettings


class Backend(Protocol):
    @property
    def model(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...

    async def prepare(self, clip: Clip) -> PreparedVoice: ...

    async def render(self, request: RenderRequest) -> RenderReply: ...


class Vocoder(vocoder_pb2_grpc.VocoderServicer):
    """A hop is never refused: its stream was admitted by the gateway, which sends one hop at a time."""

    def __init__(self, backend: Backend, max_requests: int) -> None:
        self._backend = backend
        self._admission = rpc.Admission(max_requests)

    async def Describe(self, request: DescribeRequest, context: rpc.Context) -> ReplicaInfo:
        backend = self._backend
        return ReplicaInfo(model=backend.model, fingerprint=backend.fingerprint, active=self._admission.active)

    async def PrepareVoice(self, request: Clip, context: rpc.Context) -> PreparedVoice:
        with self._admission.admit():
            voice = await self._backend.prepare(request)
        voice.fingerprint = self._backend.fingerprint
        return voice

    async def Render(self, request: RenderRequest, context: rpc.Context) -> RenderReply:
        check_fingerprint(request.voice.fingerprint, self._backend.fingerprint)
        with self._admission.admit(begun=True):
            return await self._backend.render(request)


def load(settings: VocoderSettings) -> AbstractAsyncContextManager[Backend]:
    """Import only what the chosen model needs: `lite` runs without torch."""
    if settings.speech_model == LITE:
        from mgm_vocoder import lite

        return lite.load(settings)

    from mgm_vocoder import cosyvoice

    return cosyvoice.load(settings)


@asynccontextmanager
async def serving(settings: VocoderSettings) -> AsyncIterator[None]:
    async with load(settings) as backend:
        register = partial(vocoder_pb2_grpc.add_VocoderServicer_to_server, Vocoder(backend, settings.max_requests))
        async with rpc.serving_model(settings, VOCODER_PORT, vocoder_pb2.DESCRIPTOR, register):
            yield
