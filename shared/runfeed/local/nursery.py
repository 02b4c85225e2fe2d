"""The process that workers are forked from, with everything but the agent already loaded.

It leads a process group that holds the workers and whatever their tools start. When the server goes, however it goes,
the nursery's socket closes and it kills that group.
"""

import gc
import importlib
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import runfeed.agents.chat  # noqa: F401  Loaded once here for the many agents that use it.
from runfeed.errors import AgentError, SetupError
from runfeed.functions import worker
from runfeed.local import clients, console
from runfeed.local.invocation import Invocation
from runfeed.local.sources import editable_files
from runfeed.logs import logger
from runfeed.models import load_model
from runfeed.runtime.loading import load_agent
from runfeed.runtime.watchdog import Watchdog
from runfeed.settings import Settings
from runfeed.storage.writing.platform import Platform


def main(orders: socket.socket, endpoint: str) -> None:
    storage = clients.connect(endpoint, "worker")
    with suppress(SetupError):  # a worker reports it, if the agent uses this model
        settings = Settings.from_environment()
        load_model(settings.model, settings)  # its library takes a second to import
    sys.path.insert(0, os.getcwd())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while pipes := socket.recv_fds(orders, 1, 1)[1]:
        if os.fork() == 0:
            try:
                orders.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.set_inheritable(pipes[0], False)
                work(Connection(pipes[0]), storage)
            except (EOFError, ConnectionError):
                pass
            except Exception:
                logger.exception("the worker crashed")
            finally:
                os._exit(1)
        os.close(pipes[0])
    os.killpg(0, signal.SIGKILL)


def work(pipe: Connection, storage: tuple[Any, Any]) -> None:
    sending = threading.Lock()
    known = set(sys.modules)

    def tell(kind: str, value: object) -> None:
        with sending:
            pipe.send((kind, value))

    tell("pid", os.getpid())
    settings = pipe.recv()
    console.configure(settings)
    platform = Platform(settings, *storage, lambda job: tell("invoke", job))
    watchdog = Watchdog.fork(platform)

    def serve(handler: Any) -> None:
        job, deadline = pipe.recv()
        handler(job, Invocation(settings.worker_function, deadline))

    importlib.invalidate_caches()
    try:
        agent = load_agent(settings)
    except SetupError as error:
        tell("broken", str(error))
        serve(worker.create(platform, explaining(str(error))))
        return
    handler = worker.create(platform, agent, watchdog)
    while True:
        imported = sys.modules.keys() - known
        known |= imported
        tell("free", editable_files(imported))
        serve(handler)


def explaining(reason: str) -> Any:
    async def agent(_: object) -> None:
        raise AgentError("agent_not_loaded", reason)

    return agent


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
