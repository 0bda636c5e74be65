"""Opening a user's audio or video file. PyAV is imported on first use, so that PCM works without it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mgm_omni.errors import InvalidRequest

if TYPE_CHECKING:
    from av.container import InputContainer

# FFmpeg also reads playlists, which name other files and URLs. Only these self-contained formats are let in.
_FORMATS = "aac,ac3,aiff,amr,asf,au,avi,caf,flac,flv,gif,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav"


@contextmanager
def open_container(data: bytes, kind: str, examples: str) -> Iterator["InputContainer"]:
    """Detect the format by content. A failure to open or decode it is the request's fault."""
    import av

    try:
        options = {"format_whitelist": _FORMATS}
        with av.open(io.BytesIO(data), "r", options=options, metadata_errors="replace") as container:
            yield container
    except av.FFmpegError:
        raise InvalidRequest(f"The file is not {kind}, or is damaged. Send a file such as {examples}.") from None
