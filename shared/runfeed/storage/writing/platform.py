"""Everything outside the process that a function which writes works with."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import boto3

from runfeed.core.codec import Json, dumps
from runfeed.settings import Settings
from runfeed.storage.clock import Clock
from runfeed.storage.reading.platform import Reader, client_config
from runfeed.storage.streams import Streams
from runfeed.storage.writing.objects import Objects
from runfeed.storage.writing.sessions import Sessions
from runfeed.storage.writing.tail import Tail


class Platform(Reader):
    sessions: Sessions
    tail: Tail
    objects: Objects

    def __init__(
        self, settings: Settings, dynamodb: Any, s3: Any, invoke: Callable[[Json], None], clock: Clock | None = None
    ) -> None:
        self.settings = settings
        self.clock = clock or Clock()
        self.sessions = Sessions(dynamodb, settings.sessions_table, self.clock)
        self.tail = Tail(dynamodb, settings.tail_table, self.clock)
        self.streams = Streams(dynamodb, settings.tail_table, self.clock)
        self.objects = Objects(s3, settings.bucket)
        self.invoke = invoke

    @classmethod
    def from_environment(cls) -> Self:
        settings, session, config = Settings.from_environment(), boto3.Session(), client_config()
        functions = cache(lambda: session.client("lambda", config=config))  # made only when it is needed
        making = threading.Lock()  # a session is not thread-safe

        def invoke(job: Json) -> None:
            with making:
                client = functions()
            client.invoke(FunctionName=settings.worker_function, InvocationType="Event", Payload=dumps(job))

        return cls(settings, session.client("dynamodb", config=config), session.client("s3", config=config), invoke)

    def lease_end(self) -> int:
        return self.clock.now() + round(self.settings.lease_seconds * 1000)
