"""How storage fails, grouped by what the caller should do next."""

from botocore import exceptions
from botocore.exceptions import BotoCoreError, ClientError


class Contended(Exception):
    """Storage answered, but the work did not get through in time."""


class Missing(Exception):
    """The object is not there: a newer snapshot has replaced it, or its session is deleted."""


# Whatever a call raises when it did not get through. The write may or may not have happened. Trying again later is
# worth it unless `is_permanent` says otherwise.
UNAVAILABLE = (BotoCoreError, ClientError, Contended)

# The errors that boto3 raises by itself when the network fails. Its others are about credentials or settings.
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.ChecksumError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
    exceptions.MetadataRetrievalError,
)

# A status below 500 blames the request, except for these statuses and codes.
_TEMPORARY_STATUSES = {307, 408, 409, 429}
_TEMPORARY_CODES = {
    # Too many requests.
    "LimitExceededException",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
    # Another write was in the way.
    "ReplicatedWriteConflictException",
    "TransactionConflictException",
    "TransactionInProgressException",
    # The request was delayed or damaged on its way.
    "BadDigest",
    "IncompleteBody",
    "RequestExpired",
    "RequestTimeTooSkewed",
    "RequestTimeout",
    "RequestTimeoutException",
}
_PERMANENT_CANCELLATIONS = {"ItemCollectionSizeLimitExceeded", "ValidationError"}


def is_permanent(error: BaseException) -> bool:
    """Whether this is a fault of storage that repeating the call cannot cure.

    Such are a missing permission, table or bucket, bad credentials, and a request that storage finds invalid.
    """
    if isinstance(error, BotoCoreError):
        return not isinstance(error, _NETWORK_ERRORS)
    if not isinstance(error, ClientError):
        return False
    if error_code(error) == "TransactionCanceledException":
        reasons = error.response.get("CancellationReasons", [])
        return any(reason.get("Code") in _PERMANENT_CANCELLATIONS for reason in reasons)
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    return 300 <= status < 500 and status not in _TEMPORARY_STATUSES and error_code(error) not in _TEMPORARY_CODES


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")
