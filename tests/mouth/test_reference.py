"""The authors' outputs, through the code that serves."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace

import numpy as np
import pytest

from mgm_mouth import script, service
from mgm_mouth.rows import Lanes, RowFormat
from mgm_mouth.settings import MouthSettings
from mgm_omni.tokenizer import Tokenizer
from tests import checkpoints
from tests.mouth.speaking import CASES, cases, speak
from tests.spies import Scripted, Watched

GREEDY = cases("greedy")
LOGITS = np.load(CASES / "logits.npz")


def each(listed):
    return pytest.mark.parametrize("case", listed, ids=[case["name"] for case in listed])


@pytest.fixture(scope="module")
def folders(speech_model, tmp_path_factory):
    tied = checkpoints.build("mouth/checkpoint-tied-k2", tmp_path_factory.mktemp("models") / "tied")
    return {"checkpoint": speech_model, "checkpoint-tied-k2": tied}


@pytest.fixture(scope="module")
async def speakers(folders, device, redis_url):
    async with AsyncExitStack() as stack:
        settings = MouthSettings(exact=True, device=device, redis_url=redis_url, kv_rows=8192, max_batch=8)
        yield {
            name: await stack.enter_async_context(service.load(replace(settings, speech_model=str(folder))))
            for name, folder in folders.items()
        }


async def run(speaker, engine, case, *pieces):
    voice = {"voice_tokens": case.get("ref_tokens", []), "voice_transcript": case.get("ref_text", "")}
    tokens, warnings = await speak(replace(speaker, engine=engine), *pieces or [case["text"]], temperature=0, **voice)
    rows = [list(row) for row in engine.sequence.rows[engine.sequence.prompt_rows :]]
    return {"rows": rows, "speech_tokens": tokens, "error": any("The speech" in warning for warning in warnings)}


def assert_matches(result, case, lanes):
    assert result == {key: case[key] for key in result}
    if "streaming_rows" in case:  # the authors' other rule for which rows are speech, applied to our rows
        assert [i for i, row in enumerate(result["rows"]) if max(row[1:]) < lanes.eos[0]] == case["streaming_rows"]


async def check_greedy(speakers, case, *pieces):
    speaker = speakers[case["checkpoint"]]
    engine = Watched(speaker.engine)
    assert_matches(await run(speaker, engine, case, *pieces), case, speaker.row_format.lanes)
    if (name := case["name"]) + ".steps" in LOGITS:
        logits = np.stack([engine.logits[step] for step in LOGITS[name + ".steps"]])
        np.testing.assert_allclose(logits, LOGITS[name + ".logits"], atol=2e-4, rtol=0)


@pytest.mark.parametrize("checkpoint", ["checkpoint", "checkpoint-tied-k2"])
def test_tokenizer(folders, checkpoint):
    tokenizer, listed = Tokenizer(folders[checkpoint]), cases("tokenizer")
    *plain, controls = listed["encode"]
    assert [tokenizer.encode(case["text"]) for case in plain] == [case["ids"] for case in plain]
    names = ["<|audio_start|>", "<|audio_end|>", "<|audio_sep|>", "<|im_end|>"]
    built = [tokenizer.control("<|im_start|>"), *tokenizer.encode("user\n"), *map(tokenizer.control, names), 198]
    assert built == controls["ids"]
    assert max(tokenizer.encode(controls["text"] + "speech_layer_0_5")) < tokenizer.control("<|endoftext|>")
    for token in listed["tokens"]:
        text = tokenizer.decode([token["id"]])
        assert [text, script.ends_sentence(text), script.is_blank(text)] == list(token.values())[1:]


@each(cases("prompts"))
def test_prompt(folders, case):
    row_format = RowFormat(Lanes(len(case["rows"][0]) - 1, 6563, 4), Tokenizer(folders[case["checkpoint"]]))
    prompt = row_format.prompt(case["ref_text"], case["ref_tokens"])
    assert [list(row) for row in prompt.rows] == case["rows"]
    assert prompt.transcript_was_cut == (case["name"] == "transcript_longer_than_rows")


@each(cases("scripted"))
async def test_state_machine(speakers, case):
    speaker, picks = speakers["checkpoint"], iter(case["picked"])
    assert_matches(await run(speaker, Scripted(lambda _: next(picks)), case), case, speaker.row_format.lanes)


@each(GREEDY)
async def test_greedy(speakers, case):
    await check_greedy(speakers, case)


async def test_greedy_in_one_batch_with_text_arriving_letter_by_letter(speakers):
    await asyncio.gather(*(check_greedy(speakers, case, *case["text"]) for case in GREEDY))


@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 0.5), ("float16", 0.05)])
async def test_16_bit_logits(speech_model, speakers, device, redis_url, dtype, tolerance):
    """The authors' own code is off by up to 0.4 in bf16 and 0.04 in fp16."""
    case = GREEDY[0]
    settings = MouthSettings(
        speech_model=str(speech_model), dtype=dtype, device=device, redis_url=redis_url, kv_rows=512
    )
    async with service.load(settings) as speaker:
        engine = Watched(speaker.engine, forced=[row[1:] for row in case["rows"]])
        await run(speakers["checkpoint"], engine, case)
    logits = np.stack([engine.logits[step] for step in LOGITS["one_chunk.steps"]])
    np.testing.assert_allclose(logits, LOGITS["one_chunk.logits"], atol=tolerance, rtol=0)
