import io
import math
import wave
from contextlib import closing

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgm_omni.errors import InvalidRequest
from mgm_omni.media.audio import decode_audio, to_pcm16
from mgm_omni.media.encode import FORMATS, SYNTHETIC_TAG, AudioWriter, Pipe
from mgm_omni.media.resample import resample, resample_blocks
from tests import files


def tone(seconds, rate=16000):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(seconds * rate) / rate)).astype(np.float32)


def assert_is_tone(samples, seconds):
    """Of the right length, pitch and level, with no click inside."""
    assert len(samples) / 16000 == pytest.approx(seconds, abs=0.1)
    middle = samples[4000:-4000]
    assert np.abs(np.fft.rfft(middle)).argmax() * 16000 / len(middle) == pytest.approx(440, abs=2)
    assert middle.std() == pytest.approx(0.5 / math.sqrt(2), rel=0.06)
    assert np.abs(np.diff(middle, 2)).max() < 0.04


@pytest.mark.parametrize(
    "form",
    [
        ("wav", "pcm_s24le", 44100, 2),
        ("wav", "pcm_s16le", 44101, 1),
        ("wav", "pcm_mulaw", 16000, 1),
        ("flac", "flac", 96000, 1),
        ("mp3", "libmp3lame", 22050, 2),
        ("mp4", "aac", 48000, 2),
        ("webm", "libopus", 48000, 1),
    ],
)
def test_recordings_decode_alike(form):
    samples = decode_audio(files.audio(tone(2), *form), 10)
    if form[1] == "pcm_mulaw":
        np.testing.assert_allclose(samples, tone(2), atol=0.02)
    else:
        assert_is_tone(samples, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"just some words", "not audio"),
        (files.saved(files.circle("red")), "not audio"),
        (files.video([np.zeros((16, 16, 3), np.uint8)], 1), "no sound track"),
        (files.audio(tone(3)), "limit of 2 s"),
        (files.audio([np.nan] * 100, codec="pcm_f32le"), "not numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_recordings_are_refused(data, message):
    with pytest.raises(InvalidRequest, match=message):
        decode_audio(data, 2)


def test_a_glitch_is_stepped_over_but_much_damage_is_refused():
    mp3, flac = files.audio(tone(20), "mp3", "libmp3lame"), files.audio(files.SPEECH, "flac", "flac")
    assert len(decode_audio(mp3 + mp3, 60)) / 16000 == pytest.approx(40, abs=0.4)
    assert len(decode_audio(mp3[:9000] + bytes(300) + mp3[9300:], 60)) / 16000 == pytest.approx(20, abs=0.4)
    assert len(decode_audio(flac[:-9000], 60)) > 0.8 * len(files.SPEECH)
    riddled = np.frombuffer(mp3, np.uint8).copy()
    riddled[9000::50] = 0
    with pytest.raises(InvalidRequest, match="damaged"):
        decode_audio(riddled.tobytes(), 60)


def test_a_playlist_cannot_make_us_open_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.wav").write_bytes(files.audio(tone(1)))
    with pytest.raises(InvalidRequest, match="not audio"):
        decode_audio(b"ffconcat version 1.0\nfile private.wav\n", 10)


@given(st.sampled_from([8000, 22050, 44100, 48000]), st.lists(st.integers(0, 900), min_size=1, max_size=6))
def test_resampling_in_blocks_equals_resampling_whole(rate, sizes):
    signal = np.random.default_rng(0).standard_normal(sum(sizes)).astype(np.float32)
    blocks = np.split(signal, np.cumsum(sizes)[:-1])
    whole = resample(signal, rate, 16000)
    assert len(whole) == math.ceil(len(signal) * 16000 / rate)
    np.testing.assert_allclose(np.concatenate(list(resample_blocks(blocks, rate, 16000))), whole, atol=1e-5)


@pytest.mark.parametrize("destination", [io.BytesIO, Pipe])
@pytest.mark.parametrize("name", [name for name in FORMATS if name != "pcm"])
def test_hops_encode_as_one_tagged_stream(name, destination):
    with closing(AudioWriter(file := destination(), name)) as writer:
        for hop in np.split(tone(3, 24000), [14400, 14401, 50000]):
            writer.write(to_pcm16(hop))
            assert file.tell() > 0
    assert_is_tone(decode_audio(file.getvalue(), 10), 3)
    with av.open(io.BytesIO(file.getvalue())) as container:
        tags = container.metadata | container.streams.audio[0].metadata
    assert SYNTHETIC_TAG in tags.values()


def test_a_saved_wav_states_its_true_length():
    with closing(AudioWriter(file := io.BytesIO(), "wav")) as writer:
        writer.write(pcm := to_pcm16(tone(1, 24000)))
    with wave.open(io.BytesIO(file.getvalue())) as saved:
        assert (saved.getnframes(), saved.getframerate(), saved.readframes(10**6)) == (24000, 24000, pcm)
    assert file.getvalue().endswith(pcm)
