"""A built app, deployed on MiniStack by the SAM CLI, with IAM enforced."""

import json
from contextlib import contextmanager
from functools import partial

import boto3
import httpx

from tests.infra.tools import run
from tests.support.servers import run_ministack, tool

ROOT_KEY = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
NAME = "myapp"


class Deployment:
    def __init__(self, endpoint, app):
        self.http = None
        self.endpoint, self.app = endpoint, app
        self.client("s3").create_bucket(Bucket="artifacts")

    def client(self, service, key="test", secret="test", token=None):
        return boto3.Session(key, secret, token, "us-east-1").client(service, endpoint_url=self.endpoint)

    def deploy(self, **parameters):
        overrides = [f"{name}={value}" for name, value in {"EmulatorUrl": self.endpoint, **parameters}.items()]
        options = ["--stack-name", NAME, "--s3-bucket", "artifacts", "--capabilities", "CAPABILITY_IAM"]
        env = ROOT_KEY | {"AWS_ENDPOINT_URL": self.endpoint, "SAM_CLI_POLL_DELAY": "0.5"}
        run(tool("sam/bin/sam"), "deploy", *options, "--parameter-overrides", *overrides, cwd=self.app, env=env)
        api = self.physical("Api")
        self.buffer_streams(api)
        if self.http:
            self.http.close()
        self.http = httpx.Client(base_url=f"{self.endpoint}/_aws/execute-api/{api}/live", timeout=60, trust_env=False)

    def buffer_streams(self, api):
        """MiniStack's gateway does not know the address of a streaming invoke, so it is given the plain one."""
        gateway = self.client("apigateway")
        for resource in gateway.get_resources(restApiId=api, limit=500)["items"]:
            if "GET" in resource.get("resourceMethods", ()):
                method = {"restApiId": api, "resourceId": resource["id"], "httpMethod": "GET"}
                uri = gateway.get_integration(**method)["uri"].replace("response-streaming-", "")
                gateway.update_integration(**method, patchOperations=[{"op": "replace", "path": "/uri", "value": uri}])
        gateway.create_deployment(restApiId=api, stageName="live")

    def as_role(self, logical):
        """Makes clients with a deployed role's permissions, by letting this account assume it."""
        iam, name = self.client("iam"), self.physical(logical)
        role = iam.get_role(RoleName=name)["Role"]
        trust = role["AssumeRolePolicyDocument"]
        account = {"AWS": role["Arn"].partition(":role/")[0] + ":root"}
        trust["Statement"].append({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": account})
        iam.update_assume_role_policy(RoleName=name, PolicyDocument=json.dumps(trust))
        keys = self.client("sts").assume_role(RoleArn=role["Arn"], RoleSessionName="test")["Credentials"]
        return partial(self.client, key=keys["AccessKeyId"], secret=keys["SecretAccessKey"], token=keys["SessionToken"])

    def physical(self, logical):
        found = self.client("cloudformation").describe_stack_resource(StackName=NAME, LogicalResourceId=logical)
        return found["StackResourceDetail"]["PhysicalResourceId"]


@contextmanager
def empty_account(app):
    with run_ministack(ROOT_KEY | {"AUTH": "true"}, install="stack") as endpoint:
        deployment = Deployment(endpoint, app)
        try:
            yield deployment
        finally:
            if deployment.http:
                deployment.http.close()
