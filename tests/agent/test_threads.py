import pytest

from tests.agent.talk import Talk
from tests.support.servers import DevServer

pytestmark = pytest.mark.slow


def test_two_users_with_one_session_id_have_separate_outside_threads(tmp_path):
    env = {"THREADS": tmp_path, "RUNFEED_AUTH_HOOK": "tests.access.hooks:api_key"}
    with DevServer("tests.agents.threads:agent", env) as server:
        talk, answers = Talk(server, None), []
        for key, text in ("key-1", "a"), ("key-2", "b"), ("key-1", "c"):
            server.http.headers["x-api-key"] = key
            assert talk.say(text) == "succeeded"
            answers.append(talk.texts()[-1])
        assert answers == ["a", "b", "ac"]
