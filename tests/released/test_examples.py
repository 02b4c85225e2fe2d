"""Every Python example in the release's docs still runs, as the file that a user would have saved."""

import hashlib
import json
import os
import subprocess
import sys

import pytest

from tests.agent.talk import Talk
from tests.released.programs import sources
from tests.released.stored import Server
from tests.support import bedrock as br
from tests.support.provider import Provider, calls, says
from tests.support.servers import ROOT, DevServer, clean_environment

pytestmark = pytest.mark.slow

SOURCES = sources()
AGENTS = ["my_agent", "shop", "tuned", "counter", "checkout", "with_pydantic_ai", "with_strands", "with_ag_ui"]
KEY = "a key for this test"

# One server runs them all: a run's metadata picks the agent.
CHOOSER = f"""
from importlib import import_module

from runfeed import ChatAgent
from tests.agents.chat_examples import AGENTS, agent

AGENTS.clear()
AGENTS.update((name, import_module(name).agent) for name in {AGENTS})
AGENTS["careful"] = ChatAgent(model=import_module("tuned").careful)
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for name, source in SOURCES.items():
        source = source.replace("SHA-256 OF A KEY, IN HEX", hashlib.sha256(KEY.encode()).hexdigest())
        (folder / f"{name}.py").write_text(source)
    (folder / "chooser.py").write_text(CHOOSER)
    with Provider() as provider, br.BedrockProvider() as aws:
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
        env = aws.env | provider.env | {"RUNFEED_AUTH_HOOK": "auth:api_key", "PYTHONPATH": path}
        with DevServer("chooser:agent", env, cwd=folder) as server:
            server.http.headers["x-api-key"] = KEY
            yield server, provider, aws
        assert provider.rejected == aws.rejected == []


def uses(name, **arguments):
    return br.answer(*br.use(0, name, name, json.dumps(arguments)), reason="tool_use")


def test_no_example_is_left_out():
    assert set(SOURCES) == {*AGENTS, "auth", "python-client"}


def test_the_readmes_agent(world):
    server, provider, _ = world
    talk = Talk(server, "my_agent")
    provider.script(calls(("weather", {"city": "Oslo"})))
    assert (talk.say("Oslo?"), talk.results()) == ("succeeded", [(None, "It is sunny in Oslo.")])


def test_the_shop_behind_the_sign_in_hook(world):
    server, provider, _ = world
    talk = Talk(server, "shop")
    provider.script(calls(("price", {"item": "tea"}), ("price", {"item": "gin"}), ("order", {"item": "tea"})))
    assert [talk.say("Tea, please"), talk.say(resume=talk.answers(True))] == ["interrupted", "succeeded"]
    price, refused, order = talk.results()
    assert (price, refused) == ((None, "4"), ("failed", "We sell only tea and coffee."))
    assert json.loads(order[1]) == {"customer": "billing-service", "item": "tea", "count": 1}
    assert server.http.get(talk.path, headers={"x-api-key": "another key"}).status_code == 401


def test_model_objects(world):
    server, provider, aws = world
    assert [Talk(server, name).say("Hi") for name in ("tuned", "careful")] == ["succeeded"] * 2
    assert (provider.requests[-1]["model"], provider.requests[-1]["temperature"]) == ("gpt-4.1", 0.2)
    assert aws.requests[-1]["inferenceConfig"]["maxTokens"] == 4096


def test_agents_of_your_own(world):
    counter, checkout, source = (Talk(world[0], name) for name in ("counter", "checkout", "with_ag_ui"))
    assert [counter.say(text) for text in ("a", "fail", "b")] == ["succeeded", "asked_to_fail", "succeeded"]
    assert counter.texts() == ["Turn 1. You said: a", "Turn 2. You said: b"]
    assert checkout.say("tea") == "succeeded"
    assert "".join(checkout.texts()).startswith("Charging your card. Done: receipt-")
    assert [source.say(text) for text in "ab"] == ["succeeded"] * 2
    assert source.texts() == ["Message 1.", "Message 3."]


@pytest.mark.parametrize("framework", ["with_pydantic_ai", "with_strands"])
def test_a_framework(world, framework):
    server, _, aws = world
    talk = Talk(server, framework)
    aws.script(uses("weather", city="Oslo"))
    assert [talk.say("Oslo?"), talk.say("Thanks")] == ["succeeded"] * 2
    assert talk.results() == [(None, "Rain in Oslo")] and "Rain in Oslo" in json.dumps(aws.requests[-1])


def test_an_approval_in_pydantic_ai(world):
    server, _, aws = world
    talk = Talk(server, "with_pydantic_ai")
    aws.script(uses("book", city="Oslo"))
    assert [talk.say("Book it"), talk.say(resume=talk.answers(True))] == ["interrupted", "succeeded"]
    assert talk.results() == [(None, "Booked Oslo for billing-service")]


def test_the_python_client():
    with Provider() as provider, Server("tests.released.agents:chat", provider) as server:
        provider.script(says("It is 42."), calls(("order", {"item": "an email"})), says("Sent."))
        program = SOURCES["python-client"].replace("http://127.0.0.1:8000", server.url)
        assert server.url in program
        printed = subprocess.check_output([sys.executable, "-c", program], env=clean_environment(), text=True)
        assert server.effects("demo") == ["order an email"]
    answer, first_event, *_, last_event, approved = printed.splitlines()
    assert (answer, first_event, approved) == ("It is 42.", "1 RUN_STARTED", "Sent.")
    assert last_event.endswith(" RUN_FINISHED")
