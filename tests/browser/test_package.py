"""The client as an npm package, and the page's files as they are served."""

import json
import subprocess

import pytest

from runfeed.errors import SetupError
from runfeed.http import assets
from runfeed.settings import Settings
from tests.support.servers import ROOT

TSC = ROOT / ".tools/typescript/node_modules/.bin/tsc"
PROGRAM = """
import { Runfeed, type SessionState } from "runfeed";

const session = new Runfeed({ baseUrl: "URL" }).session();
const unsubscribe = session.subscribe(({ messages, activeRun }: SessionState) => {
  if (activeRun || messages.length < 2) return;
  console.log(JSON.stringify(messages.map((message) => message.content)));
  unsubscribe();
});
session.send("hello", { ifBusy: "reject" });
// @ts-expect-error
export const wrong = () => session.send("hello", { ifBusy: "later" });
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_client_type_checks_and_its_declarations_are_current(tmp_path):
    run(TSC, "-p", "tests/browser/tsconfig.json", "--outDir", tmp_path, cwd=ROOT)
    assert (tmp_path / "runfeed.d.ts").read_text() == (assets.FOLDER / "runfeed.d.ts").read_text(), "make web-types"


def test_the_packed_client_has_types_and_completes_a_turn_in_node(server, tmp_path):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "main.ts").write_text(PROGRAM.replace("URL", server.url))
    [packed] = json.loads(run("npm", "pack", "--offline", "--json", assets.FOLDER, cwd=tmp_path))
    assert {file["path"] for file in packed["files"]} == {"package.json", "runfeed.d.ts", "runfeed.js"}
    run("npm", "install", "--offline", "--no-audit", packed["filename"], cwd=tmp_path)
    run(TSC, "--strict", "--module", "nodenext", "--target", "es2023", "main.ts", cwd=tmp_path)
    assert json.loads(run("node", "main.js", cwd=tmp_path).splitlines()[0]) == ["hello", "Got 5: hello"]


def test_files_are_served_with_their_type_a_policy_and_an_etag(server):
    for path, kind in {"/": "html", "/assets/runfeed.js": "javascript", "/assets/page.css": "css"}.items():
        response = server.http.get(path)
        assert response.headers["content-type"] == f"text/{kind}; charset=utf-8"
        assert response.headers["x-content-type-options"] == "nosniff"
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]
        assert server.http.get(path, headers={"If-None-Match": response.headers["etag"]}).status_code == 304
    assert server.http.get("/config.json").json() == {"signIn": None, "demo": False}


@pytest.mark.parametrize("name", ["missing.js", "..%2Fsettings.py", "%2E%2E", "app.js%00", "package.json"])
def test_only_the_pages_files_are_served(server, name):
    assert server.http.get(f"/assets/{name}").status_code == 404


def test_sign_in_settings_are_refused_when_partial_or_unsafe():
    with pytest.raises(SetupError, match="RUNFEED_OIDC_AUTHORIZE_URL and RUNFEED_OIDC_TOKEN_URL"):
        assets.ChatPage(Settings(oidc_client_id="page"))
    for url in "http://issuer.invalid/token", "https://issuer.invalid; script-src */", "javascript:alert(1)":
        with pytest.raises(SetupError, match="RUNFEED_OIDC_TOKEN_URL"):
            Settings.from_environment({"RUNFEED_OIDC_TOKEN_URL": url})
