"""The body of a chat completion request, and its translation into the gateway's own messages."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from mgm_gateway.http.requests import Body, Files, NoItems, Off, One, Seed, SpeechFields, Zero
from mgm_gateway.storage import Storage
from mgm_omni.errors import InvalidRequest
from mgm_omni.media.encode import FormatName
from mgm_protos.v1 import common_pb2 as pb
from mgm_protos.v1.gateway_pb2 import ChatRequest

Count = Annotated[int, Field(ge=1, lt=2**32)]

_KINDS = {"image_url": pb.Media.KIND_IMAGE, "video_url": pb.Media.KIND_VIDEO, "audio_url": pb.Media.KIND_AUDIO}


class Url(BaseModel):
    url: str


class InputAudio(BaseModel):
    """Its `format` is not read: a file is known by its content."""

    data: str


class Part(BaseModel):
    type: Literal["text", "image_url", "video_url", "audio_url", "input_audio"]
    text: str | None = None
    image_url: Url | None = None
    video_url: Url | None = None
    audio_url: Url | None = None
    input_audio: InputAudio | None = None


class EarlierAudio(BaseModel):
    id: str
    transcript: str | None = None


class Message(BaseModel):
    """Clients send replies back with all their fields, so unknown ones are let through here."""

    role: Literal["system", "developer", "user", "assistant"]
    content: list[Part] | str | None = None
    audio: EarlierAudio | None = None
    tool_calls: NoItems = None


class AudioOptions(SpeechFields):
    format: FormatName | Literal["pcm16"] | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatBody(Body):
    messages: list[Message]
    model: str = ""
    modalities: list[Literal["text", "audio"]] | None = None
    audio: AudioOptions | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: Seed | None = None
    stop: list[str] | str | None = None
    user: str | None = None
    metadata: dict[str, Any] | None = None
    store: Off = None
    n: One = None
    frequency_penalty: Zero = None
    presence_penalty: Zero = None
    logprobs: Off = None
    tools: NoItems = None

    @property
    def audio_format(self) -> FormatName | None:
        """None for a reply in text alone."""
        if not ("audio" in self.modalities if self.modalities else self.audio):
            return None
        name = (self.audio and self.audio.format) or ("pcm" if self.stream else "wav")
        return "pcm" if name == "pcm16" else name

    async def translate(self, files: Files, storage: Storage, tenant: str) -> tuple[ChatRequest.Start, list[bytes]]:
        conversation = pb.Conversation(
            max_tokens=self.max_completion_tokens or self.max_tokens,
            temperature=self.temperature,
            top_p=self.top_p,
            seed=self.seed,
            stop=[self.stop] if isinstance(self.stop, str) else self.stop,
        )
        media: list[bytes] = []
        for message in self.messages:
            content = message.content
            if message.audio and not content:
                content = message.audio.transcript or await storage.reply(tenant, message.audio.id)
            parts = content if isinstance(content, list) else [Part(type="text", text=content or "")]
            role = "system" if message.role == "developer" else message.role
            conversation.messages.add(role=role, parts=[await _part(part, files, media) for part in parts])
        speech = await (self.audio or AudioOptions()).options(files) if self.audio_format else None
        if speech is not None and self.seed is not None and not speech.HasField("seed"):
            speech.seed = self.seed
        return ChatRequest.Start(conversation=conversation, speech=speech, offline=not self.stream), media


async def _part(part: Part, files: Files, media: list[bytes]) -> pb.Part:
    content = getattr(part, part.type)
    if content is None:
        raise InvalidRequest(f"A content part of type {part.type} needs a field `{part.type}`.")
    if isinstance(content, str):
        return pb.Part(text=content)
    media.append(await files.from_url(content.url) if isinstance(content, Url) else files.from_base64(content.data))
    return pb.Part(media=pb.Media(kind=_KINDS.get(part.type, pb.Media.KIND_AUDIO), size=len(media[-1])))
