"""Reading a request's body, with errors that name the field at fault."""

import asyncio
import binascii
import json
from typing import Annotated, TypeVar

import httpx
from fastapi import Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import PydanticCustomError

from mgm_gateway.gateway import Gateway
from mgm_omni.errors import InvalidRequest
from mgm_omni.uploads import check_upload_size
from mgm_protos.v1.gateway_pb2 import SpeechOptions, VoiceSample


def _only(value: object) -> AfterValidator:
    def check(given: object) -> object:
        if given not in (value, None):
            raise PydanticCustomError("unsupported", f"Only {json.dumps(value)} is supported")
        return given

    return AfterValidator(check)


Seed = Annotated[int, Field(ge=-(2**63), lt=2**63)]
# Options that clients send as a matter of course. They are accepted at the value that changes nothing.
Zero = Annotated[float | None, _only(0)]
One = Annotated[float | None, _only(1)]
Off = Annotated[bool | None, _only(False)]
NoText = Annotated[str | None, _only("")]
NoItems = Annotated[list[object] | None, _only([])]

_FETCH_TIMEOUT_S = 120


class Body(BaseModel):
    """An option that is not declared is refused by name, never ignored."""

    model_config = ConfigDict(extra="forbid")


B = TypeVar("B", bound=Body)


def gateway_of(request: Request) -> Gateway:
    return request.app.state.gateway


async def read_body(request: Request, kind: type[B]) -> B:
    try:
        return kind.model_validate_json(b"".join([piece async for piece in request.stream()]))
    except ValidationError as error:
        raise InvalidRequest(_describe(error)) from None


async def read_form(request: Request, kind: type[B]) -> B:
    async with request.form(max_files=1) as form:
        fields = {name: value if isinstance(value, str) else await value.read() for name, value in form.items()}
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequest(_describe(error)) from None


def _describe(error: ValidationError) -> str:
    """Where a field has several forms, the one that got furthest is the one that was meant."""
    problem = max(error.errors(include_input=False), key=lambda problem: len(problem["loc"]))
    field = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))[:200]
    if problem["type"] == "extra_forbidden":
        return f"`{field}` is not supported. Leave it out."
    return f"`{field}`: {problem['msg']}." if field else f"{problem['msg']}."


class Files:
    """The files that a request holds or points to. No local path is ever opened."""

    def __init__(self, request: Request) -> None:
        self._hosts: tuple[str, ...] = request.app.state.settings.media_hosts
        self._bytes = 0

    def from_base64(self, data: str) -> bytes:
        try:
            file = binascii.a2b_base64(data.replace("\n", "").replace("\r", ""), strict_mode=True)
        except ValueError:
            raise InvalidRequest("A file is not valid base64. Encode its bytes with the standard alphabet.") from None
        return self._counted(file)

    async def from_url(self, url: str) -> bytes:
        header, _, data = url.partition(",")
        if header.startswith("data:") and header.endswith(";base64"):
            return self.from_base64(data)
        try:
            address = httpx.URL(url)
            if address.scheme not in ("http", "https") or address.host not in self._hosts:
                raise httpx.InvalidURL("not allowed")
            async with (
                asyncio.timeout(_FETCH_TIMEOUT_S),
                httpx.AsyncClient() as client,
                client.stream("GET", address) as response,
            ):
                if response.status_code != httpx.codes.OK:  # a redirect could lead to any host
                    raise InvalidRequest(f"{address.host} answered {response.status_code} for a media URL. Check it.")
                return b"".join([self._counted(piece) async for piece in response.aiter_bytes()])
        except httpx.InvalidURL:
            raise InvalidRequest(
                "A media URL must be a base64 data: URL, or on a host that the operator lists in --media-hosts."
            ) from None
        except (httpx.HTTPError, TimeoutError) as error:
            raise InvalidRequest(f"A media URL could not be fetched ({type(error).__name__}). Check it.") from None

    def _counted(self, data: bytes) -> bytes:
        self._bytes += len(data)
        check_upload_size(self._bytes)
        return data


class VoiceId(Body):
    id: str


class SpeechFields(Body):
    voice: str | VoiceId = ""
    ref_audio: str | None = None
    ref_text: str | None = None
    consent: str | None = None
    temperature: float | None = None
    seed: Seed | None = None

    async def options(self, files: Files) -> SpeechOptions:
        options = SpeechOptions(temperature=self.temperature, seed=self.seed)
        if self.ref_audio is not None:
            file = await files.from_url(self.ref_audio)
            options.sample.CopyFrom(VoiceSample(file=file, transcript=self.ref_text or "", consent=self.consent or ""))
        elif self.ref_text:
            raise InvalidRequest("`ref_text` is the transcript of `ref_audio`. Give both, or neither.")
        else:
            options.voice = self.voice if isinstance(self.voice, str) else self.voice.id
        return options
