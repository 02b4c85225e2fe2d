"""A loopback proxy in front of the model that leaves one answer unfinished.

A short answer is over in a moment. Holding back its end makes sure that a reload and a kill fall in the middle of it.
"""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

# A line of the stream that carries text, in Chat Completions, Responses or Messages.
TEXT = re.compile(rb'"(content|delta|text)": ?"[^"]')
PIECES_BEFORE_STALL = 2


class Forwarder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        stall = self.server.trigger in body and not self.server.stalled
        self.server.stalled |= stall
        url = self.server.upstream + self.path
        request = httpx.stream("POST", url, headers=self.headers.items(), content=body, timeout=120, trust_env=False)
        with suppress(ConnectionError):
            with request as reply:
                self.send_response_only(reply.status_code)
                self.send_header("Content-Type", reply.headers["Content-Type"])
                self.end_headers()
                self.copy(reply, stall)
            if stall:
                # Returns when the worker's end of the connection closes.
                self.rfile.read()

    def copy(self, reply, stall):
        pieces = 0
        for chunk in reply.iter_bytes():
            for line in chunk.splitlines(keepends=True):
                pieces += bool(TEXT.search(line))
                if stall and pieces > PIECES_BEFORE_STALL:
                    return
                self.wfile.write(line)


@contextmanager
def stall_once(upstream, trigger):
    """Yields the proxy's URL. The reply to the first request that contains `trigger` stops after its first words."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as proxy:
        proxy.upstream, proxy.trigger, proxy.stalled = upstream, trigger.encode(), False
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
