import os
import signal

import pytest
from hypothesis import settings

from fakes import tokenizer_of, write_lines
from tool_env.tools.wikipedia.gate import Gate

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
os.environ.setdefault("TORCH_COMPILE_DISABLE", "1")  # vLLM would take a minute over its sampler
# A shell starts a background job with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", params=["qwen3", "smollm2"])
def tokenizer(request):
    return tokenizer_of(request.param)


@pytest.fixture(scope="session")
def qwen():
    return tokenizer_of("qwen3")


@pytest.fixture(scope="session")
def smol():
    return tokenizer_of("smollm2")


@pytest.fixture(autouse=True)
def own_rate_limits(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / "rates"
    monkeypatch.setattr(Gate, "_file", property(lambda gate: folder / gate._name))


@pytest.fixture
def project(tmp_path):
    """A folder with a config and three questions."""
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "config.yml").write_text("data:\n  train_file: train.jsonl\n  group_size: 4\n")
    rows = [{"question": f"What is 1 + {n}?", "answer": str(1 + n)} for n in (2, 3, 4)]
    write_lines(folder / "train.jsonl", rows)
    return folder
