"""Where a stored key goes."""

from uuid import uuid4

import boto3
import pytest

from runfeed.models import load_model
from runfeed.models.openai import OpenAI
from runfeed.settings import Settings
from tests.agent.test_providers import ask, failure
from tests.support.bedrock import BedrockProvider
from tests.support.provider import KEY, Provider
from tests.support.vendors import VENDORS


@pytest.fixture
def stored(ministack, monkeypatch):
    """Stores a key, and gives settings that name it."""
    monkeypatch.setenv("AWS_ENDPOINT_URL_SSM", ministack)

    def store(key, **settings):
        name = f"/keys/{uuid4().hex}"
        boto3.client("ssm", endpoint_url=ministack).put_parameter(Name=name, Value=key, Type="SecureString")
        return Settings(model_key_parameter=name, **settings)

    return store


@pytest.mark.parametrize(("owner", "scheme"), [(None, "AWS4-HMAC-SHA256"), ("Bedrock", "Bearer left-behind")])
def test_bedrock_gets_a_stored_key_only_if_it_is_named_as_its_owner(stored, monkeypatch, owner, scheme):
    with BedrockProvider() as aws:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", aws.origin)
        settings = stored("left-behind", model="bedrock:test.model-v1:0", model_key_provider=owner)
        ask(load_model(settings.model, settings))
        assert aws.headers[0]["Authorization"].startswith(scheme)


def test_a_second_server_does_not_get_the_first_ones_key(stored, monkeypatch):
    with Provider() as first, Provider() as second:
        monkeypatch.setenv("OPENAI_BASE_URL", first.url)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        settings = stored("for-the-first", model="openai:test")
        for server in first, second:
            ask(OpenAI("test", base_url=server.url, settings=settings))
        assert [server.headers[0]["Authorization"] for server in (first, second)] == ["Bearer for-the-first", None]


def test_another_vendors_key_is_not_sent_unless_the_operator_says_so(stored, monkeypatch):
    with Provider() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        error = failure(OpenAI("test", settings=stored("sk-ant-x", model="openai:test")))
        assert (error.code, server.requests) == ("model_auth", []) and "anthropic" in error.message
        ask(OpenAI("test", settings=stored("sk-ant-x", model="openai:test", model_key_provider="openai")))
        assert server.headers[0]["Authorization"] == "Bearer sk-ant-x"


@pytest.mark.parametrize("name", ["responses", "anthropic", "google"])
def test_a_vendor_gets_the_stored_key_only_if_it_is_its_own(stored, monkeypatch, name):
    with VENDORS[name]() as vendor:
        for variable, value in vendor.env.items():
            monkeypatch.setenv(variable, value)
        other = "openai:test" if name != "responses" else "anthropic:test"
        ask(load_model(vendor.spec, stored("its-own", model=vendor.spec)))
        ask(load_model(vendor.spec, stored("anothers", model=other)))
        assert [vendor.key_sent(number).split()[-1] for number in (0, 1)] == ["its-own", KEY]
        left_behind = stored("sk-proj-x" if name != "responses" else "AIzaX", model=vendor.spec)
        assert (failure(load_model(vendor.spec, left_behind)).code, len(vendor.requests)) == ("model_auth", 2)
