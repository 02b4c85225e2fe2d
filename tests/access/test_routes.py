"""G9, over every route: no token, bad tokens, another user's, and a run's token. Also CORS and the log."""

import json
import time
from types import SimpleNamespace
from uuid import uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.utils import base64url_encode

from runfeed.core.records import owner_of
from runfeed.errors import Problem, SetupError
from runfeed.http import run_token
from runfeed.settings import Settings
from runfeed.storage.reading.platform import Reader
from tests.access.routes import PRIVATE, ROUTES, Functions, Route, S, refusal
from tests.support.issuer import new_key
from tests.support.servers import DevServer, send, session_of
from tests.support.sse import read_events, text_of
from tests.support.waiting import until

APP = "https://app.example.com"
SECRET = "my-private-words"
EVENTS = f"{S}/runs/{{run_id}}/events"


@pytest.fixture(scope="module")
def server(issuer):
    env = {**issuer.env, "RUNFEED_CORS_ORIGINS": f"http://localhost:5173, {APP}/", "RUNFEED_DEV_LOGS": "json"}
    with DevServer("tests.agents.basic:scripted", env) as running:
        yield running


@pytest.fixture(scope="module")
def alice(new_user):
    """She has one finished turn, whose prompt is long enough to be a blob."""
    http = new_user("alice")
    run = send(http, f"{SECRET} " * 3000, "s1")
    read_events(http, f"{run}/events")
    blob = http.get(session_of(run)).json()["messages"][0]["url"].rpartition("/")[2]
    return SimpleNamespace(http=http, run=run, blob=blob, token=http.post(f"{run}/token").json())


def records_of(server, user):
    items, slots, keys = server.stored()
    owner = owner_of(user)
    # A replaced snapshot may still be on its way out.
    kept = [key for key in keys if key.startswith(owner) and "/snapshots/" not in key]
    return [item for item in items + slots if item["pk"]["S"].startswith(owner)], kept


def bad_credentials(issuer):
    def unsigned(algorithm, key=b""):
        parts = [json.dumps(part).encode() for part in ({"alg": algorithm, "kid": issuer.kid}, issuer.claims())]
        message = b".".join(map(base64url_encode, parts))
        signature = jwt.get_algorithm_by_name("HS256").sign(message, key) if key else b""
        return (message + b"." + base64url_encode(signature)).decode()

    public = issuer.keys[issuer.kid].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    tokens = {
        "garbage": "a.b.c",
        "expired": issuer.token(seconds=-60),
        "early": issuer.token(nbf=time.time() + 600),
        "other audience": issuer.token(aud="other"),
        "other issuer": issuer.token(iss=issuer.url[:-1]),
        "other key": issuer.token(key=new_key()),
        "unknown key": issuer.token(kid="unknown"),
        "alg none": unsigned("none"),
        "alg a list": unsigned(["RS256"]),
        "public key as a secret": unsigned("HS256", public),
        "alg of another key type": unsigned("ES256", public),
        "empty sub": issuer.token(""),
        "numeric sub": issuer.token(7),
        "exp a list": issuer.token(exp=[1]),
        "exp infinite": issuer.token(exp=float("inf")),
        "deep header": base64url_encode(b"[" * 5000).decode() + ".e30.e30",
        **{f"no {claim}": issuer.token(**{claim: None}) for claim in ("exp", "iss", "aud", "sub")},
    }
    values = {name: f"Bearer {token}" for name, token in tokens.items()}
    values |= {
        "no scheme": issuer.token(),
        "basic": "Basic YTpi",
        "empty": "Bearer",
        "not ASCII": b"Bearer \xe9.\xff.a",
    }
    return {"none": {}} | {name: {"Authorization": value} for name, value in values.items()}


def test_the_route_table_was_found():
    assert {route.function for route in PRIVATE} == {"start", "history", "stream"}
    assert len(PRIVATE) >= 14


def test_no_token_and_bad_tokens_are_refused_everywhere(server, issuer, alice):
    before = records_of(server, "alice")
    for name, headers in bad_credentials(issuer).items():
        for route in PRIVATE:
            response = server.http.request(**route.request(blob=alice.blob), headers=headers)
            assert refusal(response) == (401, "unauthorized"), (name, route)
            assert response.headers["www-authenticate"] == "Bearer"
    assert records_of(server, "alice") == before


@pytest.mark.parametrize("route", PRIVATE, ids=str)
def test_another_user_is_answered_as_if_the_session_did_not_exist(route, server, new_user, alice):
    before = records_of(server, "alice")
    assert before[0] and before[1]
    hers, nobodys = (new_user().request(**route.request(session, blob=alice.blob)) for session in ("s1", "s2"))
    assert hers.status_code == nobodys.status_code != 401
    assert hers.status_code < 500
    assert hers.text.replace("s1", "s2") == nobodys.text
    assert records_of(server, "alice") == before
    if route.method == "GET":
        assert alice.http.request(**route.request(blob=alice.blob)).is_success


def test_a_runs_token_opens_its_events_with_no_header(server, alice):
    assert alice.token["url"] == f"{alice.run}/events?token={alice.token['token']}"
    assert 0 < alice.token["expiresAt"] / 1000 - time.time() <= 900
    newer = alice.http.post(f"{alice.run}/token").json()
    events = read_events(server.http, alice.token["url"])
    assert SECRET in text_of(events)
    assert read_events(server.http, newer["url"], headers={"Last-Event-ID": "2"}) == events[2:]


def test_a_runs_token_opens_nothing_else(server, new_user, alice):
    token = alice.token["token"]
    for route in PRIVATE:
        ways = [{"headers": {"Authorization": f"Bearer {token}"}}]
        ways += [] if route.path == EVENTS else [{"params": {"token": token}}]
        for way in ways:
            assert server.http.request(**route.request(blob=alice.blob), **way).status_code == 401, route

    bob, bobs_name = new_user("bob"), owner_of("bob")
    others = [(alice.http, send(alice.http, "hi", "other")), (bob, send(bob, "hi", "s1"))]
    for http, run in others:
        http.post(f"{run}/token").raise_for_status()
    owner, expires, signature = token.split(".")
    for run, changed in [
        (others[0][1], token),
        ("/v1/sessions/s1/runs/r2", token),
        (alice.run, f"{bobs_name}.{expires}.{signature}"),
        (alice.run, f"{owner}.{int(expires) + 1}.{signature}"),
        (alice.run, f"{owner}.{expires}.{'0' * 64}"),
        (alice.run, "é"),
    ]:
        assert refusal(server.http.get(f"{run}/events", params={"token": changed})) == (401, "unauthorized")
    for http, run in others:
        read_events(http, f"{run}/events")


def test_a_runs_token_ends_with_its_time_or_its_session(server, new_user):
    http = new_user()
    run = send(http, "hi", "s1")
    granted = http.post(f"{run}/token").json()
    assert text_of(read_events(server.http, granted["url"])) == "hi"

    clock = SimpleNamespace(now=lambda: granted["expiresAt"] - 1)
    reader = Reader(server.settings, server.dynamodb, server.s3, clock)
    assert run_token.admit(reader, granted["token"], "s1", "r1").session_id == "s1"
    clock.now = lambda: granted["expiresAt"]
    with pytest.raises(Problem, match="expired"):
        run_token.admit(reader, granted["token"], "s1", "r1")

    http.delete(session_of(run)).raise_for_status()
    assert server.http.get(granted["url"]).status_code == 401


def test_an_allowed_origin_can_read_answers_and_refusals(server, alice):
    origin = {"Origin": APP}
    responses = [server.http.request(**route.request(), headers=origin) for route in ROUTES]
    responses += [alice.http.get(path, headers=origin) for path in ("/v1/sessions/s1", f"{alice.run}/events", "/none")]
    responses.append(alice.http.post("/v1/sessions/s1/runs", content=b" " * 6_000_000, headers=origin))
    assert {response.status_code for response in responses} >= {200, 401, 404, 413}
    for response in responses:
        assert response.headers.get_list("access-control-allow-origin") == [APP], response.url
        assert {"ETag", "Retry-After"} <= set(response.headers["access-control-expose-headers"].split(", "))
        assert response.headers["vary"] == "Origin"


def test_every_path_has_a_preflight_that_needs_no_token(server):
    for route in ROUTES:
        asked = {"Access-Control-Request-Method": route.method, "Access-Control-Request-Headers": "authorization,x-key"}
        response = server.http.options(route.request()["url"], headers={"Origin": APP, **asked})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (204, APP)
        assert route.method in response.headers["access-control-allow-methods"]
        assert response.headers["access-control-allow-headers"] == "authorization,x-key"


@pytest.mark.parametrize("origin", [f"{APP}.example.org", "http://app.example.com", f"{APP}:8443", "null"])
@pytest.mark.parametrize("allowed", ["", APP])
def test_other_origins_are_granted_nothing(origin, allowed):
    functions = Functions({"RUNFEED_CORS_ORIGINS": allowed})
    preflight = functions.ask(Route("history", "OPTIONS", S), {"Origin": origin})
    assert refusal(preflight) == (403, "forbidden")
    for response in [preflight, *(functions.ask(route, {"Origin": origin}) for route in ROUTES)]:
        assert not [name for name in response.headers if name.startswith("access-control-")]


def test_origins_as_people_type_them():
    typed = " https://App.Example.com:443/ ,http://localhost:80 http://[::1]:3000,"
    assert Settings(cors_origins=typed).cors_origins == (APP, "http://localhost", "http://[::1]:3000")
    for wrong in "*", "https://*.example.com", "app.example.com", f"{APP}/chat":
        with pytest.raises(SetupError, match=r"RUNFEED_CORS_ORIGINS.*not an origin"):
            Settings.from_environment({"RUNFEED_CORS_ORIGINS": wrong})


def test_the_log_holds_no_prompt_and_no_token(server, issuer, new_user):
    http, session, expired = new_user(), uuid4().hex, issuer.token(seconds=-60)
    runs = [send(http, SECRET, session), send(http, SECRET, metadata={"script": [["raise", "broke"]], "a": SECRET})]
    granted = http.post(f"{runs[0]}/token").json()
    assert text_of(read_events(server.http, granted["url"])) == SECRET
    for body in (
        f'{{"text": "{SECRET}"',
        f'{{"id": "r1", "text": ["{SECRET}"]}}',
        f'{{"id": "r1", "text": "{SECRET}!"}}',
    ):
        assert http.post(f"{session_of(runs[0])}/runs", content=body).is_client_error
    assert server.http.get("/v1/sessions", headers={"Authorization": f"Bearer {expired}"}).status_code == 401
    until(lambda: session in server.log() and "RuntimeError: broke" in server.log())
    for secret in (
        SECRET,
        *(token.split(".")[2] for token in (granted["token"], expired, http.headers["authorization"])),
    ):
        assert secret not in server.log()
