import numpy as np
import torch

from mgm_vocoder.voice import Voice
from tests.checkpoints import REFERENCE


def case(name):
    return {key: torch.from_numpy(value) for key, value in np.load(REFERENCE / f"vocoder/cases/{name}.npz").items()}


def voice_of(arrays):
    return Voice(arrays["prompt_tokens"].long(), arrays["prompt_mel"].T, arrays["xvector"])


def assert_near(actual, expected, tolerance):
    torch.testing.assert_close(actual.cpu().float(), expected.float(), atol=tolerance, rtol=0)


def snr_db(actual, expected):
    return float(10 * torch.log10(expected.square().sum() / (actual - expected).square().sum()))
