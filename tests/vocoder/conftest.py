import pytest

from tests import checkpoints


@pytest.fixture(scope="session")
def full_folder(tmp_path_factory):
    """The vocoder at its released size."""
    return checkpoints.build("vocoder/checkpoint", tmp_path_factory.mktemp("models") / "cosyvoice2")


@pytest.fixture(scope="session")
def tiny_folder(speech_model):
    return speech_model / "cosyvoice2"
