import io

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from mgm_brain.omni.sight import frames_to_take
from mgm_brain.pictures import decode_frames, decode_picture
from mgm_omni.errors import InvalidRequest
from tests import files

UPRIGHT = files.circle("red").crop((0, 0, 320, 200))


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return files.saved(UPRIGHT.rotate(90, expand=True), "JPEG", exif=exif, quality=95)


def transparent():
    pixels = np.array(UPRIGHT.convert("RGBA"))
    pixels[pixels[..., 1] == 255] = (0, 0, 255, 0)
    return files.saved(Image.fromarray(pixels))


def heic():
    pillow_heif.register_heif_opener()
    return files.saved(UPRIGHT, "HEIF", quality=95)


def numbered(count):
    return [np.full((32, 48, 3), 2 * index, np.uint8) for index in range(count)]


def numbers(frames):
    return [round(np.mean(frame) / 2) for frame in frames]


@pytest.mark.parametrize(
    "make",
    [
        turned,
        transparent,
        heic,
        lambda: files.saved(UPRIGHT.convert("CMYK"), "JPEG"),
        lambda: files.saved(UPRIGHT, "GIF"),
    ],
)
def test_a_picture_is_seen_as_a_viewer_shows_it(make):
    assert np.abs(np.asarray(decode_picture(make()), int) - UPRIGHT).mean() < 3


def test_16_bit_grey_is_scaled():
    assert (
        decode_picture(files.saved(Image.fromarray(np.full((4, 4), 0x8000, np.uint16)))).getpixel((0, 0)) == (128,) * 3
    )


def test_bad_pictures_are_refused():
    with pytest.raises(InvalidRequest, match="not a picture"):
        decode_picture(files.saved(UPRIGHT)[:300])
    with pytest.raises(InvalidRequest, match="over 80,000,000 pixels"):
        decode_picture(files.saved(Image.new("1", (9000, 9000))))


@pytest.mark.parametrize(("count", "fps", "taken"), [(1, 25, 2), (3, 1, 2), (30, 6, 10), (120, 30, 8), (120, 2, 16)])
def test_frames_are_taken_evenly(count, fps, taken):
    frames = decode_frames(files.video(numbered(count), fps), frames_to_take)
    assert numbers(frames) == np.linspace(0, count - 1, taken).round().tolist()


@pytest.mark.parametrize(
    ("container", "codec"), [("mp4", "libx264"), ("webm", "libvpx"), ("mpegts", "libx264"), ("avi", "mpeg4")]
)
def test_compressed_video_is_read_by_seeking(container, codec):
    pattern = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
    data = files.video([pattern + frame for frame in numbered(120)], 30, container, codec, "yuv420p")
    with av.open(io.BytesIO(data)) as opened:
        every = np.stack([frame.to_ndarray(format="rgb24") for frame in opened.decode(video=0)])
    np.testing.assert_array_equal(decode_frames(data, lambda *_: 4), every[[0, 40, 79, 119]])


def test_a_variable_frame_rate_is_sampled_by_time():
    ticks = [*range(30), 100, 200, 300]
    assert numbers(decode_frames(files.video(numbered(33), 10, ticks=ticks), lambda *_: 4)) == [0, 30, 31, 32]


def test_a_phone_video_is_turned_upright():
    stored = np.asarray(UPRIGHT.rotate(90, expand=True))
    (frame,) = decode_frames(files.video([stored] * 3, 10, "mp4", "libx264", "yuv420p", rotation=-90), lambda *_: 1)
    assert np.abs(np.asarray(frame, int) - UPRIGHT).mean() < 3


def test_bad_videos_are_refused():
    unknown = files.video(numbered(3), 10, "mp4", "libx264", "yuv420p").replace(b"avc1", b"zzzz")
    with pytest.raises(InvalidRequest, match="codec is unknown"):
        decode_frames(unknown, frames_to_take)
    with pytest.raises(InvalidRequest, match="no video track"):
        decode_frames(files.audio(files.SPEECH), frames_to_take)
