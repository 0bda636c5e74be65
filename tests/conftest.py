import pytest
import torch
from hypothesis import settings

from tests import checkpoints

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def speech_model(tmp_path_factory):
    """The k = 4 mouth, with the tiny vocoder in `cosyvoice2/`."""
    return checkpoints.build_speech_model(tmp_path_factory.mktemp("models") / "speech")


@pytest.fixture(scope="session")
def brain_model(tmp_path_factory):
    """The brain's main folder. Its three towers lie beside it."""
    return checkpoints.build("brain/checkpoint", tmp_path_factory.mktemp("models") / "brain") / "MGM-Omni-tiny"
