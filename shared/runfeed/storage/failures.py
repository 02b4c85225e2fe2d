"""How storage fails, grouped by what the caller should do next."""

from botocore.exceptions import BotoCoreError, ClientError


class Contended(Exception):
    """Storage answered, but the work did not get through in time."""


class Missing(Exception):
    """The object is not there: a newer snapshot has replaced it, or its session is deleted."""


# Whatever a call raises when it is worth trying again later. The write may or may not have happened.
UNAVAILABLE = (BotoCoreError, ClientError, Contended)


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")
