"""What can go wrong between a boto3 client and its service, and when it does."""

from collections import Counter
from contextlib import suppress
from functools import cache, partial

import boto3
from botocore.exceptions import ClientError, ReadTimeoutError

from runfeed.storage.reading.platform import client_config
from tests.simulation.scheduler import Process, current
from tests.simulation.store import refusal

READS = ("GetItem", "Query", "GetObject", "ListObjectsV2")
SECONDS = {"TransactWriteItems": 0.015, "GetObject": 0.03, "PutObject": 0.06, "DeleteObjects": 0.06}
SENDS = client_config().retries["total_max_attempts"]
FAULTS = (
    "crash before",
    "crash after",
    "stall before",  # the whole process is frozen, often for longer than a lease
    "stall after",
    "lost reply",  # the call takes effect, and boto3 sends it again
    "late request",  # it times out, and takes effect some time after the one that was sent again
    "throttle",
    "outage",  # every call of this process is throttled for a while
    "conflict",  # with a transaction; or a batch left unprocessed; or an eventually consistent read that is behind
)


@cache
def clients():
    """Real clients, whose calls end at the boundary of the current world and never reach a socket."""
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    made = [session.client(name, endpoint_url="http://127.0.0.1:1") for name in ("dynamodb", "s3")]
    for client in made:
        client._make_api_call = lambda operation, request: Boundary.active.call(operation, request)
    return made


class Storm:
    """Each seed has its own few kinds of fault and its own rates, which finds more than all kinds at one rate."""

    def __init__(self, random):
        self._random = random
        self._kinds = random.sample(FAULTS, random.randint(2, len(FAULTS)))
        self._rate = random.choice((0.01, 0.03, 0.06, 0.15))
        self._dropped = random.choice((0, 0.1, 0.1, 0.3, 0.85))

    def fault(self, process, operation):
        rate = self._rate / 3 if operation in READS else self._rate
        return self._random.choice(self._kinds) if self._random.random() < rate else None

    def deliveries(self):
        if self._random.random() < self._dropped:
            return []
        return [self._random.choice((0.02, 0.02, 0.05, 3)) for _ in range(self._random.choice((1, 1, 2, 3)))]


class Single:
    """One fault, at the nth call that a function which writes makes."""

    def __init__(self, kind=None, nth=None):
        self._kind, self._nth = kind, nth
        self.calls = []

    def fault(self, process, operation):
        if process.role not in ("start", "worker"):
            return None
        self.calls.append(operation)
        return self._kind if len(self.calls) - 1 == self._nth else None

    def deliveries(self):
        return [0.02]


class Boundary:
    active = None

    def __init__(self, scheduler, store, weather, deliver, mutate=None):
        self._scheduler, self._store, self._deliver = scheduler, store, deliver
        self._random, self._mutate = scheduler.random, mutate
        self.weather = weather
        self.injected = Counter()
        self.writers = set()
        self.trace = []  # (seconds, process, operation, fault, request), in the order of effect
        self._network = Process(scheduler, "network")
        self._index_answers = {}
        self._direct = False
        Boundary.active = self

    def at_once(self, read):
        """Reads for a check, with no fault and no time passing."""
        self._direct = True
        try:
            return read()
        finally:
            self._direct = False

    def call(self, operation, request):
        if self._direct:
            return getattr(self._store, operation)(request)
        process, sleep = current(), self._scheduler.block
        if operation not in READS:
            self.writers.add(process.role)
        seconds, committed = SECONDS.get(operation, 0.005), False
        for _ in range(SENDS):
            sleep(seconds * self._random.random())
            fault = self._fault(process, operation)
            self._strike(process, fault, "before")
            if fault in ("throttle", "outage"):
                failure = refusal("ThrottlingException")
                sleep(self._random.random() / 10)
                continue
            apply = partial(self._apply, process, operation, request, fault)
            if fault == "late request":
                self._scheduler.spawn(self._network, apply, self._random.uniform(0, 3))
            else:
                # DynamoDB knows a transaction that is sent again by its token. The emulators do not.
                answer = {} if committed and self._random.random() < 0.5 else apply()
                committed = operation == "TransactWriteItems" and answer == {}
            self._strike(process, fault, "after")
            sleep(seconds * self._random.random())
            if fault in ("lost reply", "late request"):
                failure = ReadTimeoutError(endpoint_url="simulated")
                sleep(self._random.choice((0.01, 0.3, 3)))
            elif isinstance(answer, ClientError):
                raise answer
            else:
                return answer
        raise failure

    def point(self, name):
        """A place in agent code where its process may be killed or frozen."""
        fault = self._fault(current(), name)
        self._strike(current(), fault, "before")
        self._strike(current(), fault, "after")

    def _fault(self, process, operation):
        if process.cut_off_until > self._scheduler.now:
            return "throttle"
        fault = self.weather.fault(process, operation)
        if fault:
            self.injected[fault] += 1
        if fault == "outage":
            process.cut_off_until = self._scheduler.now + self._random.uniform(0.2, 4)
        return fault

    def _strike(self, process, fault, when):
        if fault and fault.endswith(when):
            self.trace.append((self._scheduler.now, process.name, None, fault, None))
            if fault.startswith("crash"):
                process.kill()
            process.frozen_until = self._scheduler.now + self._random.choice((0.5, 2.5, 4, 6))
            self._scheduler.block(0)

    def _apply(self, process, operation, request, fault):
        if fault == "conflict" and (answer := self._conflict(operation, request)) is not None:
            return answer
        self.trace.append((self._scheduler.now, process.name, operation, fault, request))
        if operation == "Invoke":
            delays = self.weather.deliveries()
            if len(delays) != 1:
                self.injected["duplicate invoke" if delays else "dropped invoke"] += 1
            for delay in delays:
                self._deliver(request, delay)
            return {}
        send = getattr(self._store, operation)
        try:
            answer = self._mutate(send, operation, request) if self._mutate else send(request)
        except ClientError as error:
            return error
        if "IndexName" in request and "LastEvaluatedKey" not in answer:
            self._index_answers[partition_of(request)] = answer
        return answer

    def _conflict(self, operation, request):
        match operation:
            case "TransactWriteItems":
                reasons = [{"Code": "None"} for _ in request["TransactItems"]]
                self._random.choice(reasons)["Code"] = "TransactionConflict"
                return refusal("TransactionCanceledException", CancellationReasons=reasons)
            case "UpdateItem":
                return refusal("TransactionConflictException")
            case "BatchWriteItem":
                return {"UnprocessedItems": request["RequestItems"]}
            case "GetItem" if not request.get("ConsistentRead"):
                return {}
            case "Query" if "IndexName" in request:
                with suppress(KeyError):
                    return self._index_answers[partition_of(request)]
        return None


def partition_of(request):
    return str(next(iter(request["ExpressionAttributeValues"].values())))
