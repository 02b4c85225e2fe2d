"""Who is let in: settings, hooks, and the issuer's keys."""

import subprocess
import sys
from types import SimpleNamespace

import jwt
import pytest

from runfeed.errors import Problem, SetupError
from runfeed.http import bearer
from runfeed.http.auth import Authenticator
from runfeed.settings import Settings
from tests.access.routes import PRIVATE, Functions, Route, refusal
from tests.support.issuer import Issuer

KEYS, ISSUER, AUDIENCE, HOOK = (f"RUNFEED_{name}" for name in ("JWKS_URL", "JWT_ISSUER", "JWT_AUDIENCE", "AUTH_HOOK"))
UNUSABLE = [
    ({KEYS: "https://127.0.0.1/keys"}, f"needs {ISSUER} and {AUDIENCE}"),
    ({ISSUER: "i", AUDIENCE: "a", HOOK: "tests.access.hooks:api_key"}, f"needs {KEYS}"),
    ({KEYS: "http://issuer.invalid/keys", ISSUER: "i", AUDIENCE: "a"}, "https"),
    ({HOOK: "absent:hook"}, "ModuleNotFoundError for absent"),
    ({HOOK: "tests.access.hooks:absent"}, "AttributeError"),
    ({HOOK: "tests.access.hooks"}, "of a function"),
]


def authenticator_for(env, local=False):
    return Authenticator(Settings.from_environment(env), local)


def verdict(authenticator, headers):
    try:
        return authenticator.user(headers)
    except Problem as problem:
        return problem.status


@pytest.fixture
def issuer():
    with Issuer(algorithm="ES256") as running:
        yield running


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(bearer, "time", clock)
    return clock


@pytest.mark.parametrize(("env", "reason"), [({}, f"Set {KEYS}"), *UNUSABLE])
def test_a_deployment_without_usable_sign_in_refuses_everyone_and_says_why(env, reason, issuer):
    functions = Functions(env)
    with_token = Route("stream", "GET", "/v1/sessions/s/runs/r/events?token=x")
    for route in [*PRIVATE, with_token]:
        response = functions.ask(route, issuer.headers() | {"X-Api-Key": "key-1"})
        assert refusal(response) == (401, "sign_in_not_configured"), route
        assert reason in response.json()["detail"]
    assert functions.ask(Route("history", "GET", "/health")).status_code == 200


@pytest.mark.parametrize(("env", "reason"), UNUSABLE)
def test_a_local_server_does_not_fall_back_to_its_local_user(env, reason):
    with pytest.raises(SetupError, match=reason):
        authenticator_for(env, local=True)


def test_there_is_a_local_user_only_while_nothing_is_set(issuer):
    assert verdict(authenticator_for({}, local=True), {}) == "local"
    assert verdict(authenticator_for(issuer.env, local=True), {}) == 401
    assert verdict(authenticator_for({HOOK: "tests.access.hooks:api_key"}, local=True), {}) == 401


@pytest.mark.parametrize("name", ["api_key", "awaited"])
def test_a_hook_names_the_user_or_leaves_the_request_to_bearer_tokens(name, issuer):
    authenticator = authenticator_for({HOOK: f"tests.access.hooks:{name}", **issuer.env})
    asked = [{"X-API-Key": "key-1"}, {"X-API-Key": "other"}, {"X-API-Key": "revoked"}, issuer.headers("dave")]
    assert [verdict(authenticator, headers) for headers in asked] == ["carol", 401, 403, "dave"]


def test_a_hook_that_answers_true_lets_nobody_in():
    response = Functions({HOOK: "tests.access.hooks:careless"}).ask(PRIVATE[0], {"x-api-key": "any"})
    assert refusal(response) == (500, "internal")


def test_tokens_in_the_forms_that_issuers_and_clients_use(issuer):
    authenticator = authenticator_for(issuer.env)
    assert authenticator.user({"authorization": f" bearer  {issuer.token('auth0|é/1')} "}) == "auth0|é/1"
    assert authenticator.user(issuer.headers(aud=["other", issuer.audience])) == "alice"
    without_kid = jwt.encode(issuer.claims(), issuer.keys[issuer.kid], "ES256")
    assert authenticator.user({"Authorization": f"Bearer {without_kid}"}) == "alice"


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(issuer, clock):
    authenticator, first = authenticator_for(issuer.env), issuer.headers()
    assert [verdict(authenticator, first) for _ in range(3)] == ["alice"] * 3
    issuer.rotate()
    second = issuer.headers()
    assert (verdict(authenticator, second), verdict(authenticator, first), issuer.fetches) == ("alice", "alice", 2)
    issuer.rotate(keep_old=False)
    clock.now += bearer.FRESH_SECONDS
    assert (verdict(authenticator, second), verdict(authenticator, issuer.headers())) == (401, "alice")


def test_unknown_key_ids_do_not_hammer_the_issuer(issuer, clock):
    authenticator = authenticator_for(issuer.env)
    assert {verdict(authenticator, issuer.headers(kid=f"unknown-{n}")) for n in range(50)} == {401}
    assert (verdict(authenticator, issuer.headers()), issuer.fetches) == ("alice", 1)
    issuer.rotate()
    clock.now += bearer.PAUSE_SECONDS
    assert verdict(authenticator, issuer.headers()) == "alice"


@pytest.mark.parametrize("answer", [(500, {}, ""), (200, {}, "<html>"), (200, {}, "[]"), (200, {}, '{"keys":[]}')])
def test_an_issuer_that_is_down_is_not_taken_for_a_bad_token(answer, issuer, clock):
    functions, issuer.broken = Functions(issuer.env), answer
    for route in PRIVATE:
        response = functions.ask(route, issuer.headers())
        assert refusal(response) == (503, "unavailable")
        assert response.headers["retry-after"]
    assert issuer.fetches == 1


def test_known_keys_outlast_a_short_outage_only(issuer, clock):
    authenticator, headers = authenticator_for(issuer.env), issuer.headers()
    seen = [verdict(authenticator, headers)]
    for clock.now, issuer.broken in (600, (500, {}, "")), (3601, (500, {}, "")), (3610, None):
        seen.append(verdict(authenticator, headers))
    assert seen == ["alice", "alice", 503, "alice"]


def test_pyjwt_is_loaded_only_when_it_is_used():
    script = "import sys; from tests.access.routes import ROUTES; sys.exit('jwt' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
