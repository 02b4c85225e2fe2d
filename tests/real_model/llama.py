"""llama.cpp's server, as a subprocess on loopback."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.servers import accepts, free_port
from tests.support.waiting import until

TEMPLATE = Path(__file__).with_name("template.jinja")


@contextmanager
def run_llama(program, model):
    """Yields its URL once the model is loaded. Prints the end of its log if anything fails."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [program, "--model", model, "--chat-template-file", TEMPLATE, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--offline", "--no-webui", "--no-slots", "--ctx-size", "2048", "--n-predict", "200"]
    # Always the likeliest token, so that runs are alike, and one request at a time, so that all share one prompt cache.
    command += ["--temp", "0", "--parallel", "1", "--cache-ram", "0"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    with tempfile.NamedTemporaryFile(prefix="llama-") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

        def loaded():
            assert process.poll() is None, "llama-server ended"
            return accepts(port) and httpx.get(f"{url}/health", trust_env=False).is_success

        try:
            until(loaded, timeout=120, interval=0.2)
            yield url
        except Exception:
            print(Path(log.name).read_text(errors="replace")[-3000:])
            raise
        finally:
            process.kill()
            process.wait()
