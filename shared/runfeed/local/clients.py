"""Storage clients that can only reach the emulator, whatever AWS settings this machine has."""

import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES  # type: ignore[attr-defined,unused-ignore]
from botocore.exceptions import BotoCoreError, ClientError

from runfeed.errors import SetupError
from runfeed.settings import Settings
from runfeed.storage.reading.platform import client_config
from runfeed.storage.schema import table_definitions

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_s3 import S3Client

REGION = "us-east-1"
CONNECTIONS = 512


@cache
def _session() -> boto3.Session:
    """Every botocore setting at its default, cut off from its environment variable and from the config files."""
    known: dict[str, Any] = BOTOCORE_DEFAUT_SESSION_VARIABLES
    variables = {name: (None, None, default, convert) for name, (_, _, default, convert) in known.items()}
    variables["config_file"] = variables["credentials_file"] = (None, None, os.devnull, None)
    return boto3.Session(botocore_session=botocore.session.Session(variables))


def connect(endpoint: str, caller: str) -> tuple["DynamoDBClient", "S3Client"]:
    """The dummy access key names the calling function, so that whatever is at `endpoint` can tell them apart."""
    local = Config(proxies={}, max_pool_connections=CONNECTIONS, s3={"addressing_style": "path"})
    options: dict[str, Any] = {
        "endpoint_url": endpoint,
        "region_name": REGION,
        "aws_access_key_id": f"runfeed-{caller}",
        "aws_secret_access_key": "dummy",
        "config": client_config().merge(local),
    }
    return _session().client("dynamodb", **options), _session().client("s3", **options)


def create_missing(settings: Settings, endpoint: str) -> None:
    dynamodb, s3 = connect(endpoint, "setup")
    try:
        for definition in table_definitions(settings):
            with suppress(dynamodb.exceptions.ResourceInUseException):
                dynamodb.create_table(**definition)
            dynamodb.get_waiter("table_exists").wait(TableName=definition["TableName"], WaiterConfig={"Delay": 1})
        with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket=settings.bucket)
    except (BotoCoreError, ClientError) as error:
        raise SetupError(f"cannot set up storage at {endpoint}: {error}") from None
