"""Calls to the brain."""

from collections.abc import AsyncGenerator
from itertools import chain
from typing import TYPE_CHECKING

from mgm_gateway.replicas import Pool
from mgm_omni.uploads import check_upload_size, pieces
from mgm_protos.v1.brain_pb2 import GenerateReply, GenerateRequest, TranscribeRequest
from mgm_protos.v1.common_pb2 import Recording, Transcript

if TYPE_CHECKING:
    from mgm_protos.v1.brain_pb2_grpc import BrainAsyncStub


class Brains:
    def __init__(self, pool: Pool["BrainAsyncStub"]) -> None:
        self._pool = pool

    async def generate(self, start: GenerateRequest.Start, files: list[bytes]) -> AsyncGenerator[GenerateReply, None]:
        check_upload_size(sum(map(len, files)))
        requests = chain([GenerateRequest(start=start)], (GenerateRequest(piece=piece) for piece in pieces(files)))
        async with self._pool.lease() as brain:
            call = brain.Generate(requests, metadata=self._pool.metadata)
            try:
                async for reply in call:
                    yield reply
            finally:
                call.cancel()

    async def transcribe(self, recording: Recording, file: bytes) -> Transcript:
        check_upload_size(len(file))

        async def ask(brain: "BrainAsyncStub") -> Transcript:
            requests = chain([TranscribeRequest(start=recording)], (TranscribeRequest(piece=p) for p in pieces([file])))
            return await brain.Transcribe(requests, metadata=self._pool.metadata)

        return await self._pool.call(ask)
