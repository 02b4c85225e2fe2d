"""Everything outside the process that a function which only reads works with."""

from typing import Any, Self

import boto3
from botocore.config import Config

from runfeed.settings import Settings
from runfeed.storage.clock import Clock
from runfeed.storage.reading.objects import ObjectReader
from runfeed.storage.reading.sessions import SessionReader
from runfeed.storage.reading.tail import TailReader
from runfeed.storage.streams import Streams


def client_config() -> Config:
    """boto3's own timeouts of 60 s would outlast a lease, and its pool of 10 would queue the calls of open streams."""
    return Config(
        connect_timeout=1,
        read_timeout=3,
        retries={"mode": "standard", "total_max_attempts": 3},
        max_pool_connections=128,
        tcp_keepalive=True,
        parameter_validation=False,
    )


class _Only:
    """A boto3 client with none but the named calls."""

    def __init__(self, client: Any, *calls: str) -> None:
        vars(self).update({call: getattr(client, call) for call in calls})


class Reader:
    """It can read sessions and count open streams. It has no call that could change a session or start a run."""

    def __init__(self, settings: Settings, dynamodb: Any, s3: Any, clock: Clock | None = None) -> None:
        self.settings = settings
        self.clock = clock or Clock()
        tables = _Only(dynamodb, "get_item", "query")
        self.sessions = SessionReader(tables, settings.sessions_table, self.clock)
        self.tail = TailReader(tables, settings.tail_table, self.clock)
        self.objects = ObjectReader(_Only(s3, "get_object"), settings.bucket)
        self.streams = Streams(dynamodb, settings.tail_table, self.clock)

    @classmethod
    def from_environment(cls) -> Self:
        session, config = boto3.Session(), client_config()
        clients = session.client("dynamodb", config=config), session.client("s3", config=config)
        return cls(Settings.from_environment(), *clients)
