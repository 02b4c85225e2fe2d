"""`make test-real-model`: the README's agent under `runfeed dev`, on a real model, over each API."""

import argparse
import io
import json
import re
import tempfile
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from tests.agent.talk import Talk
from tests.real_model.conversation import RESULT, ask_with_reload_and_kill, follow_up
from tests.real_model.llama import run_llama
from tests.real_model.stall import stall_once
from tests.support.servers import ROOT, DevServer

PROVIDERS = {"chat": "openai", "responses": "openai-responses", "messages": "anthropic"}


def readme_agent():
    return re.search(r"(?s)```python\n(# my_agent\.py\n.*?)```", (ROOT / "README.md").read_text())[1]


def environment(api, url):
    return {
        "RUNFEED_MODEL": f"{PROVIDERS[api]}:smollm2",
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        # A killed worker's run is taken over when its lease ends.
        "RUNFEED_LEASE_SECONDS": 4,
    }


@contextmanager
def quiet_unless_failing():
    """DevServer prints its log when it stops."""
    try:
        with redirect_stdout(io.StringIO()) as output:
            yield
    except Exception:
        print(output.getvalue())
        raise


def check(api, model_url):
    began = time.monotonic()
    with quiet_unless_failing(), tempfile.TemporaryDirectory() as folder, stall_once(model_url, RESULT) as url:
        Path(folder, "my_agent.py").write_text(readme_agent())
        with DevServer("my_agent:agent", environment(api, url), cwd=folder) as server:
            talk = Talk(server, "weather")
            answer = ask_with_reload_and_kill(talk)
            usage = follow_up(talk)
    print(f"{api}: passed in {time.monotonic() - began:.0f} s, {answer!r}, follow-up usage {json.dumps(usage)}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.real_model", description=__doc__)
    parser.add_argument("program", help="llama-server")
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("apis", nargs="*", help=f"any of {', '.join(PROVIDERS)}; by default all")
    arguments = parser.parse_args()
    if unknown := [api for api in arguments.apis if api not in PROVIDERS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(PROVIDERS)}")
    with run_llama(arguments.program, arguments.model) as url:
        for api in arguments.apis or PROVIDERS:
            check(api, url)


if __name__ == "__main__":
    main()
