"""Which API and which libraries a model's name leads to."""

import subprocess
import sys

import pytest

from runfeed.errors import SetupError
from runfeed.models import identity_of, load_model
from runfeed.settings import Settings
from tests.agent.test_providers import ask
from tests.support.bedrock import BedrockProvider
from tests.support.servers import clean_environment

SDKS = ("anthropic", "google.genai", "openai", "pydantic_ai")


@pytest.mark.parametrize(
    ("model", "base_url", "loaded"),
    [
        ("demo", "", []),
        ("openai:x", "http://127.0.0.1:1/v1", []),
        ("openai:x", "", ["openai", "pydantic_ai"]),
        ("bedrock:x", "", ["pydantic_ai"]),
        ("anthropic:x", "", ["anthropic", "pydantic_ai"]),
        ("google:x", "", ["google.genai", "pydantic_ai"]),
    ],
)
@pytest.mark.slow
def test_a_worker_imports_only_the_provider_in_use(model, base_url, loaded):
    code = f"import sys, runfeed.functions.worker, runfeed.agents.builtin; print(*filter(sys.modules.get, {SDKS}))"
    env = clean_environment() | {"RUNFEED_MODEL": model, "OPENAI_BASE_URL": base_url}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split() == loaded


@pytest.mark.parametrize("base_url", ["", "https://api.openai.com/v1", " HTTPS://eu.api.openai.com/v1/ "])
def test_openai_itself_is_reached_by_the_responses_api(monkeypatch, base_url):
    monkeypatch.setenv("OPENAI_BASE_URL", base_url)
    assert identity_of(load_model.__wrapped__("OpenAI: gpt-5.6", Settings())) == "openai-responses:gpt-5.6"


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    monkeypatch.delitem(sys.modules, "runfeed.models.anthropic", raising=False)
    with pytest.raises(SetupError, match=r"pydantic-ai-slim\[anthropic\]"):
        load_model.__wrapped__("anthropic:x", Settings())


def test_bedrock_options_keep_a_new_claudes_length(monkeypatch):
    from runfeed.models.bedrock import Bedrock

    with BedrockProvider() as aws:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", aws.origin)
        ask(Bedrock("us.anthropic.claude-sonnet-9", options={"inferenceConfig": {"topP": 0.5}}))
        assert aws.requests[0]["inferenceConfig"] == {"maxTokens": 32_000, "topP": 0.5}
