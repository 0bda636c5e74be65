"""How well and how fast the `lite` stack speaks, and the memory that it takes.

.venv/bin/python -m benchmarks.lite
"""

import statistics
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil

from mgm_cli.client import Client, media_part
from mgm_cli.trial import speak_and_listen
from tests import files, servers

STORY = (Path(__file__).parent / "story.txt").read_text()
EXAMPLES = Path(__file__).parents[1] / "examples"


def first_audio_ms(http: httpx.Client, text: str, response_format: str) -> float:
    time.sleep(0.5)  # for the last request's abandoned hop to finish
    started_s = time.monotonic()
    with http.stream("POST", "/v1/audio/speech", json={"input": text, "response_format": response_format}) as response:
        next(response.raise_for_status().iter_raw())
        return (time.monotonic() - started_s) * 1000


def peak_rss_mb(process: psutil.Process) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def print_peak_memory(when: str, stack: servers.Server) -> None:
    parent = psutil.Process(stack.process.pid)
    peaks = [peak_rss_mb(process) for process in [parent, *parent.children()]]
    print(f"peak memory {when}: {sum(peaks):.0f} MB = {' + '.join(f'{peak:.0f}' for peak in peaks)}")


def main() -> None:
    models = {"brain_model": "lite", "speech_model": "lite", "asr_model": "openai/whisper-base", "device": "cpu"}
    with (
        tempfile.TemporaryDirectory() as data_dir,
        servers.whole_stack(data_dir=data_dir, log_level="warning", **models) as stack,
        httpx.Client(base_url=stack.url, timeout=None) as http,
    ):
        client = Client(http)
        for response_format in ("pcm", "mp3"):
            texts = ["Hello.", STORY, *STORY.split("\n\n")]
            times = [first_audio_ms(http, text, response_format) for text in texts]
            print(
                f"first audio, {response_format}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"
            )
        print(f"{len(STORY.split())} words: {speak_and_listen(client, STORY)}")

        question = [media_part("image", (EXAMPLES / "house.png").read_bytes())]
        question += [media_part("audio", (EXAMPLES / "question.wav").read_bytes())]
        for name, content in [
            ("a spoken question about a picture", question),
            ("a typed question", "What is a river?"),
        ]:
            body = {"messages": [{"role": "user", "content": content}], "audio": {}, "stream": True, "temperature": 0}
            started_s, firsts = time.monotonic(), {}
            for chunk in client.events("/v1/chat/completions", body):
                for field in chunk["choices"][0]["delta"].get("audio", {}):
                    firsts.setdefault(field, time.monotonic() - started_s)
            print(f"{name}: first text after {firsts['transcript']:.2f} s, first audio after {firsts['data']:.2f} s")

        print_peak_memory("so far", stack)
        client.transcribe(files.audio(np.pad(files.SPEECH, (0, 75 * 60 * 16000))))
        print_peak_memory("after a 75-minute WAV", stack)


if __name__ == "__main__":
    main()
