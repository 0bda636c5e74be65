"""Audio files and PCM as mono float samples."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from mgm_omni.errors import InvalidRequest
from mgm_omni.media.container import open_container
from mgm_omni.media.resample import Samples, resample_blocks
from mgm_omni.speech import INPUT_RATE_HZ

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

_BLOCK_SAMPLES = 1 << 16
_FORGIVEN_PACKETS = 5
_STANDARD_RATES_HZ = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000)


class AudioTooLong(InvalidRequest):
    """Callers know why their limit is what it is, and may say so in an error of their own."""


def check_duration(samples: int, max_s: float) -> None:
    if samples > max_s * INPUT_RATE_HZ:
        raise AudioTooLong(f"The recording is longer than the limit of {max_s:g} s. Send a shorter one.")


def from_pcm16(pcm: bytes) -> Samples:
    if len(pcm) % 2:
        raise InvalidRequest(f"16-bit PCM cannot be {len(pcm)} bytes long. Send whole samples.")
    return np.frombuffer(pcm, "<i2") / np.float32(32768)


def to_pcm16(samples: Samples) -> bytes:
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2").tobytes()


def decode_audio(data: bytes, max_s: float) -> Samples:
    """Decode a file's first sound track to mono at 16 kHz, giving up as soon as it passes `max_s`."""
    samples = array("f")  # grows in place, where joining blocks would need the memory twice
    with open_container(data, "audio", "WAV, MP3, FLAC, Ogg, M4A or WebM") as container:
        if not container.streams.audio:
            raise InvalidRequest("The file has no sound track. Send a recording.")
        if container.streams.audio[0].codec_context is None:
            raise InvalidRequest("The recording's codec is unknown. Export it as WAV or MP3.")
        for block in _blocks(_frames(container)):
            if not np.isfinite(block).all():
                raise InvalidRequest("The recording holds samples that are not numbers. Export it again.")
            samples.frombytes(block.tobytes())
            check_duration(len(samples), max_s)
    if not samples:
        raise InvalidRequest("The recording is empty. Send one that holds sound.")
    return np.frombuffer(samples, np.float32)


def _frames(container: "InputContainer") -> Iterator["AudioFrame"]:
    """Step over a glitch, a cut-off end or the tags between joined files, as a player does."""
    import av

    packets = damaged = 0
    for packet in container.demux(container.streams.audio[0]):
        packets += 1
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            damaged += 1
    if damaged > max(packets // 100, _FORGIVEN_PACKETS):
        raise InvalidRequest(f"The recording is damaged in {damaged} of its {packets} packets. Export it again.")


def _blocks(frames: Iterable["AudioFrame"]) -> Iterator[Samples]:
    # Files that were joined end to end change their format in the middle.
    for (rate_hz, *_), run in groupby(frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)):
        if rate_hz not in _STANDARD_RATES_HZ:  # our filter bank could be huge, so FFmpeg does the resampling
            rate_hz = INPUT_RATE_HZ
        yield from resample_blocks(_mixed_down(run, rate_hz), rate_hz, INPUT_RATE_HZ)


def _mixed_down(frames: Iterable["AudioFrame"], rate_hz: int) -> Iterator[Samples]:
    import av

    converter = av.AudioResampler("flt", rate=rate_hz, frame_size=_BLOCK_SAMPLES)

    def convert(frame: "AudioFrame | None") -> Iterator[Samples]:
        for block in converter.resample(frame):
            channels = block.layout.nb_channels
            yield np.asarray(block.to_ndarray(), np.float32).reshape(-1, channels) @ np.full(
                channels, 1 / channels, np.float32
            )

    for frame in frames:
        frame.pts = None
        yield from convert(frame)
    yield from convert(None)
