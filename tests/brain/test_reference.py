"""The authors' outputs, through the code that serves."""

import asyncio
from collections import defaultdict
from contextlib import ExitStack

import pytest
import torch
from safetensors.torch import load_file

from mgm_brain import service
from mgm_brain.chat import Chat
from mgm_brain.settings import BrainSettings
from tests.brain.asking import CASES, FOLDER, ask
from tests.spies import Watched


def loaded(brain_model, device, **settings):
    fixed = {"brain_model": str(brain_model), "asr_model": "none", "device": device, "kv_rows": 4096, "max_batch": 16}
    return service.load(BrainSettings(**fixed, **settings))


@pytest.fixture(scope="module")
async def chat(brain_model, device):
    async with loaded(brain_model, device, exact=True) as brain:
        yield brain.chat


def assert_near(actual, expected, tolerance):
    torch.testing.assert_close(actual.cpu().float(), expected.float(), atol=tolerance, rtol=0)


def assert_logits(engine, expected, tolerance):
    logits = torch.cat(engine.logits)
    assert_near(logits[0, ::32], expected["last_logits"], tolerance)
    assert_near(logits.gather(1, expected["top_ids"].long()), expected["top_logits"], tolerance)


async def check(chat, name):
    case, expected, engine = CASES[name], load_file(FOLDER / f"{name}.safetensors"), Watched(chat.engine)
    prompt, text, finish = await ask(Chat(chat.model, engine, cache_bytes=0), case["messages"], tenant=name)
    assert [id_ for (id_,) in engine.picks] == case["greedy_ids"]
    assert (text, finish.prompt_tokens) == (case["greedy_text"], case["prefill_length"])
    assert_logits(engine, expected, 2e-3)
    assert torch.tensor(prompt.positions).T.tolist() == expected["position_ids"].tolist()
    assert expected["decode_position_ids"].tolist() == [[max(prompt.positions[-1]) + step for step in range(1, 16)]] * 3

    input_ids = expected["input_ids"].flatten()
    assert [id_ for (id_,) in prompt.rows if id_ >= 0] == input_ids[input_ids >= 0].tolist()
    slots = list(zip(input_ids[input_ids < 0].tolist(), prompt.inserts, strict=True))
    for key, slot in [("vision_tokens", -200), ("audio_tokens", -500)]:
        if spliced := [insert.embeddings_TD for kind, insert in slots if kind == slot]:
            assert_near(torch.cat(spliced), expected[key], 1e-3)
    return expected


@pytest.mark.parametrize("name", CASES)
async def test_case(chat, name):
    seen = defaultdict(list)

    def from_main(_, inputs, output):
        seen["mel"].append(inputs[0][:, ::8, ::25])
        seen["audio_main"].append(output.last_hidden_state[:, ::25, ::64])

    def from_aux(_, __, output):
        seen["audio_aux"].append(output.last_hidden_state[:, ::25, ::64])

    def from_tower(_, inputs, __):
        seen["pixel_values"].append(inputs[0][:, ::101])
        seen["grid_thw"].append(inputs[1])

    with ExitStack() as hooks:
        hooks.enter_context(chat.model.hearing.main.register_forward_hook(from_main))
        hooks.enter_context(chat.model.hearing.aux.register_forward_hook(from_aux))
        hooks.enter_context(chat.model.sight.tower.register_forward_hook(from_tower))
        expected = await check(chat, name)
    tolerances = {"mel": 1e-4, "audio_main": 1e-3, "audio_aux": 1e-3, "pixel_values": 1e-5, "grid_thw": 0}
    for key in tolerances.keys() & expected.keys():
        assert_near(torch.cat(seen[key]), expected[key], tolerances[key])


async def test_all_cases_at_once(chat):
    await asyncio.gather(*(check(chat, name) for name in CASES))


async def test_bf16_logits(brain_model, device):
    async with loaded(brain_model, device, dtype="bfloat16") as brain:
        for name, case in CASES.items():
            engine = Watched(brain.chat.engine, forced=[[id_] for id_ in case["greedy_ids"]])
            await ask(Chat(brain.chat.model, engine, cache_bytes=0), case["messages"])
            assert_logits(engine, load_file(FOLDER / f"{name}.safetensors"), 0.5)
