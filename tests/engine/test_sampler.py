import pytest
import torch

from mgm_omni.engine.sampler import Sampler, SamplingRules, noise_key
from mgm_omni.engine.sequence import Sequence

CHANCES = torch.tensor([0.1, 0.4, 0.05, 0.3, 0.15])


def draw(rules, lanes=1, rows=(), **options):
    sequences = [Sequence(rows=list(rows), noise_key=noise_key(0, step), **options) for step in range(8000)]
    return Sampler(rules)(CHANCES.log().expand(len(sequences), lanes, -1), sequences)


@pytest.mark.parametrize(
    ("rules", "options", "weights"),
    [
        (SamplingRules(), {"temperature": 1}, CHANCES),
        (SamplingRules(), {"temperature": 0.5}, CHANCES**2),
        (SamplingRules(), {"temperature": 0}, [0, 1, 0, 0, 0]),
        (SamplingRules(top_k=3), {"temperature": 1}, [0, 0.4, 0, 0.3, 0.15]),
        (SamplingRules(top_p=0.6), {"temperature": 1}, [0, 0.4, 0, 0.3, 0]),
        (SamplingRules(top_p=0.6), {"temperature": 1, "top_p": 0}, [0, 1, 0, 0, 0]),
        (
            SamplingRules(repetition_penalty=2),
            {"temperature": 1, "rows": [(3,), (1,)], "prompt_rows": 1},
            [0.1, 0.16, 0.05, 0.3, 0.15],
        ),
    ],
)
def test_picks_follow_the_distribution(rules, options, weights):
    picks, weights = draw(rules, **options).flatten(), torch.as_tensor(weights)
    torch.testing.assert_close(picks.bincount(minlength=5) / len(picks), weights / weights.sum(), atol=0.02, rtol=0)


def test_lanes_are_independent():
    first, second = draw(SamplingRules(), lanes=2, temperature=1).T
    assert float((first == second).float().mean()) == pytest.approx(float(CHANCES.square().sum()), abs=0.02)
