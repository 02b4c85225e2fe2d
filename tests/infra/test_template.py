"""Assertions on the transformed template."""

import json
import re

import boto3
import pytest

from runfeed.logs import count
from runfeed.settings import Settings, variable
from runfeed.storage.schema import TTL_ATTRIBUTE, table_definitions
from tests.infra.template import FUNCTIONS, Stack, listed
from tests.infra.tools import run
from tests.support.servers import tool

SECRET = "arn:aws:secretsmanager:us-east-1:123456789012:secret:key-AbC123"
PAGE = "https://abc.execute-api.us-east-1.amazonaws.com/live/"
EVERYTHING = {
    "BedrockModelId": "us.vendor.model-v1:0",
    "ModelKeyParameter": "/app/key",
    "ModelKeySecret": SECRET,
    "WorkerPolicyArn": "arn:aws:iam::123456789012:policy/tools",
    "CognitoPageUrl": PAGE,
    "AlarmEmail": "someone@example.com",
    "StreamConcurrency": "100",
}


@pytest.fixture(scope="module")
def stack():
    return Stack()


def test_it_passes_the_linter():
    assert "is a valid SAM Template" in run(tool("sam/bin/sam"), "validate", "--lint")


def test_the_tables_are_those_of_the_code(stack):
    for definition in table_definitions(Settings(sessions_table="SessionsTable", tail_table="TailTable")):
        table = stack[definition.pop("TableName")]
        assert {key: value for key, value in table.items() if not key.endswith("Specification")} == definition
    assert stack["TailTable"]["TimeToLiveSpecification"] == {"AttributeName": TTL_ATTRIBUTE, "Enabled": True}
    assert "TimeToLiveSpecification" not in stack["SessionsTable"]


def test_data_is_private_recoverable_and_outlives_the_stack(stack):
    for name in ("SessionsTable", "TailTable", "Bucket"):
        assert stack.resources[name]["DeletionPolicy"] == "RetainExceptOnCreate"
        assert stack.resources[name]["UpdateReplacePolicy"] == "Retain"
    assert stack["SessionsTable"]["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": True}
    bucket = stack["Bucket"]
    assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    assert "VersioningConfiguration" not in bucket
    assert [statement["Effect"] for statement in stack["BucketPolicy"]["PolicyDocument"]["Statement"]] == ["Deny"]


@pytest.mark.parametrize("parameters", [{}, EVERYTHING, {"EmulatorUrl": "http://127.0.0.1:4566"}])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_variable_is_a_setting_with_a_valid_value(name, parameters):
    given = Stack(**parameters).environment(name)
    assert {key for key in given if key.startswith("RUNFEED_")} <= set(map(variable, Settings.model_fields))
    settings = Settings.from_environment({key: re.sub("[<>]", "", value) for key, value in given.items()})
    assert settings.worker_function == Stack().function("worker")["FunctionName"]


def test_one_regional_api_streams_from_the_stream_function_alone(stack):
    (api,) = stack.of_type("ApiGateway::RestApi").values()
    assert api["EndpointConfiguration"]["Types"] == ["REGIONAL"]
    assert not stack.of_type("Lambda::Url")
    methods = [method for path in api["Body"]["paths"].values() for method in path.values()]
    integrations = [method["x-amazon-apigateway-integration"] for method in methods]
    assert {re.search(r"<(\w+)Function", entry["uri"])[1] for entry in integrations} == {"Start", "History", "Stream"}
    for entry in integrations:
        streams = "<StreamFunction.Arn>" in entry["uri"]
        assert entry["type"] == "aws_proxy"
        assert entry["uri"].endswith("/response-streaming-invocations") == streams
        assert entry.get("responseTransferMode") == ("STREAM" if streams else None)
        assert entry.get("timeoutInMillis") == (stack.function("stream")["Timeout"] * 1000 if streams else None)
    assert stack.function("stream")["Timeout"] == 900
    assert all(stack.function(name)["Timeout"] < 29 for name in ("start", "history"))


@pytest.mark.parametrize(("architecture", "adapter"), [("arm64", "Arm64"), ("x86_64", "X86")])
def test_the_stream_function_runs_under_the_adapter_for_its_processor(architecture, adapter):
    stack = Stack(Architecture=architecture)
    stream, environment = stack.function("stream"), stack.environment("stream")
    assert all(stack.function(name)["Architectures"] == [architecture] for name in FUNCTIONS)
    assert stream["Handler"] == "run.sh"
    assert f":layer:LambdaAdapterLayer{adapter}:" in stream["Layers"][1]
    assert environment["AWS_LAMBDA_EXEC_WRAPPER"] == "/opt/bootstrap"
    assert environment["AWS_LWA_INVOKE_MODE"] == "response_stream"


def test_the_defaults_need_no_quota_and_name_no_emulator(stack):
    assert len(stack.of_type("Lambda::Function")) == 5
    for name in FUNCTIONS:
        assert "ReservedConcurrentExecutions" not in stack.function(name)
        assert stack.function(name)["MemorySize"] <= 3008
        assert not any(value for key, value in stack.environment(name).items() if key.startswith("AWS_ENDPOINT"))
    assert 0 < int(stack.environment("stream")["RUNFEED_TOTAL_STREAMS"]) < 5


def test_boto3_ignores_the_blank_endpoints(stack, monkeypatch):
    for key, value in stack.environment("start").items():
        monkeypatch.setenv(key, value)
    assert boto3.Session().client("lambda", "us-east-1").meta.endpoint_url == "https://lambda.us-east-1.amazonaws.com"


def test_a_reservation_takes_over_from_the_count_of_streams():
    stack = Stack(StreamConcurrency="100")
    assert stack.function("stream")["ReservedConcurrentExecutions"] == "100"
    assert stack.environment("stream")["RUNFEED_TOTAL_STREAMS"] == "0"


def test_nothing_is_billed_by_the_hour():
    stack = Stack(**EVERYTHING)
    services = {entry["Type"].split("::")[1] for entry in stack.resources.values()}
    by_use = {"ApiGateway", "CloudWatch", "Cognito", "DynamoDB", "Events", "IAM", "Lambda", "Logs", "S3", "SNS"}
    assert services == by_use
    assert not re.search("Provisioned|CacheCluster", str(stack.resources))


def test_the_sweeper_runs_each_minute_and_the_worker_may_invoke_itself(stack):
    (rule,) = stack.of_type("Events::Rule").values()
    assert (rule["ScheduleExpression"], rule["Targets"][0]["Arn"]) == ("rate(1 minute)", "<SweeperFunction.Arn>")
    assert stack.function("worker")["RecursiveLoop"] == "Allow"


def test_logs_expire_and_alarms_tell_someone():
    stack = Stack(**EVERYTHING)
    for name in FUNCTIONS:
        assert stack[stack.function(name)["LoggingConfig"]["LogGroup"].strip("<>")]["RetentionInDays"] == "30"
    alarms = stack.of_type("CloudWatch::Alarm").values()
    assert {alarm["MetricName"] for alarm in alarms} == {"OverdueRuns", "GaveUp", "AsyncEventsDropped"}
    assert all(alarm["AlarmActions"] == [stack["AlarmSubscription"]["TopicArn"]] for alarm in alarms)


def test_alarms_watch_the_metrics_of_their_own_stack(stack, monkeypatch, capsys):
    monkeypatch.delenv("POWERTOOLS_METRICS_DISABLED", raising=False)
    for key, value in stack.environment("sweeper").items():
        monkeypatch.setenv(key, value)
    count("sweeper", OverdueRuns=0, GaveUp=0)
    record = json.loads(capsys.readouterr().out)
    (written,) = record["_aws"]["CloudWatchMetrics"]
    for alarm in (stack["OverdueRunsAlarm"], stack["GaveUpAlarm"]):
        assert alarm["Namespace"] == written["Namespace"] == "runfeed/app"
        assert [alarm["Dimensions"]] == [[{"Name": n, "Value": record[n]} for n in ns] for ns in written["Dimensions"]]


def test_each_function_has_its_own_role_with_no_wildcard():
    stack = Stack(**EVERYTHING)
    assert len({stack.function(name)["Role"] for name in FUNCTIONS}) == 5
    for name in FUNCTIONS:
        for statement in stack.statements(name):
            assert "*" not in str(statement["Action"])
            wide = [arn for arn in listed(statement["Resource"]) if "*" in arn and arn != "<Bucket.Arn>/*"]
            assert not wide or "Condition" in statement
        assert {arn for action, arn in stack.grants(name) if action.startswith("logs:")} == {
            f"<{name.title()}Logs.Arn>"
        }


def test_the_reading_roles_only_read():
    stack = Stack(**EVERYTHING)
    harmless = re.compile(r"logs:.*|dynamodb:(GetItem|Query)|s3:(GetObject|ListBucket)")
    for name, expected in (("history", set()), ("stream", {("dynamodb:UpdateItem", "<TailTable.Arn>")})):
        assert {grant for grant in stack.grants(name) if not harmless.fullmatch(grant[0])} == expected


def test_only_the_worker_reaches_the_model():
    stack = Stack(**EVERYTHING)
    for name in set(FUNCTIONS) - {"worker"}:
        assert not any(action.startswith(("ssm", "secretsmanager", "bedrock")) for action, _ in stack.grants(name))
        assert not any("MODEL" in key for key in stack.environment(name))
    assert stack.grants("worker") - Stack().grants("worker") == {
        ("ssm:GetParameter", "arn:aws:ssm:us-east-1:123456789012:parameter/app/key"),
        ("secretsmanager:GetSecretValue", SECRET),
        *(
            (action, f"arn:aws:bedrock:{resource}")
            for action in ("bedrock:InvokeModel", "bedrock:InvokeModelWithResponseStream")
            for resource in (
                "us-east-1::foundation-model/us.vendor.model-v1:0",
                "us-east-1:123456789012:inference-profile/us.vendor.model-v1:0",
                "*::foundation-model/*",
            )
        ),
    }


def test_cognito_is_wired_to_the_gate_and_the_page(stack):
    assert not stack.of_type("Cognito::UserPool")
    signed_in = Stack(CognitoPageUrl=PAGE)
    for name in ("start", "history", "stream"):
        environment = signed_in.environment(name)
        assert environment["RUNFEED_JWT_AUDIENCE"] == signed_in.environment("history")["RUNFEED_OIDC_CLIENT_ID"]
        assert environment["RUNFEED_JWKS_URL"] == environment["RUNFEED_JWT_ISSUER"] + "/.well-known/jwks.json"
    client = signed_in["UserPoolClient"]
    assert (client["GenerateSecret"], client["AllowedOAuthFlows"], client["CallbackURLs"]) == (False, ["code"], [PAGE])
    assert signed_in["UserPool"]["AdminCreateUserConfig"] == {"AllowAdminCreateUserOnly": True}
