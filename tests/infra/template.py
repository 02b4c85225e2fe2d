"""template.yaml as CloudFormation sees it: through the SAM transform, with parameters and conditions applied."""

import json
import re
from functools import cache

from tests.infra.tools import run
from tests.support.servers import tool

TRANSFORM = """
import json, types
from samtranslator.translator.transform import transform
from samtranslator.yaml_helper import yaml_parse

template = yaml_parse(open("template.yaml").read())
for resource in template["Resources"].values():
    for key in {"CodeUri", "ContentUri"} & set(resource.get("Properties", ())):
        resource["Properties"][key] = "s3://artifacts/" + resource["Properties"][key]
print(json.dumps(transform(template, {}, types.SimpleNamespace(load=dict))))
"""
PSEUDO = {
    "AWS::AccountId": "123456789012",
    "AWS::NoValue": None,
    "AWS::Partition": "aws",
    "AWS::Region": "us-east-1",
    "AWS::StackId": "arn:aws:cloudformation:us-east-1:123456789012:stack/app/1234-abcd",
    "AWS::StackName": "app",
    "AWS::URLSuffix": "amazonaws.com",
}
FUNCTIONS = ("start", "history", "stream", "worker", "sweeper")


@cache
def transformed():
    return json.loads(run(tool("sam/bin/python"), "-c", TRANSFORM).splitlines()[-1])


class Stack:
    """A reference to a resource resolves to `<Bucket>`, and one to an attribute to `<Bucket.Arn>`."""

    def __init__(self, **parameters):
        self.template = transformed()
        defaults = {name: str(entry["Default"]) for name, entry in self.template["Parameters"].items()}
        assert set(parameters) <= set(defaults)
        self.values = PSEUDO | defaults | parameters
        everything = self.template["Resources"].items()
        self.names = {name for name, entry in everything if "Condition" not in entry or self.holds(entry["Condition"])}
        self.resources = {name: self.resolve(entry) for name, entry in everything if name in self.names}

    def __getitem__(self, name):
        return self.resources[name].get("Properties", {})

    def of_type(self, kind):
        return {name: self[name] for name, entry in self.resources.items() if entry["Type"] == f"AWS::{kind}"}

    def function(self, name):
        return self[f"{name.title()}Function"]

    def environment(self, name):
        return self.function(name)["Environment"]["Variables"]

    def statements(self, name):
        """Every statement that applies to a function's role."""
        role = self.function(name)["Role"].removesuffix(".Arn>").lstrip("<")
        policies = [self[arn.strip("<>")] for arn in self[role].get("ManagedPolicyArns", ()) if arn.startswith("<")]
        policies += self[role]["Policies"]
        policies += [policy for policy in self.of_type("IAM::Policy").values() if f"<{role}>" in policy["Roles"]]
        return [statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]]

    def grants(self, name):
        return {
            (action, resource)
            for statement in self.statements(name)
            for action in listed(statement["Action"])
            for resource in listed(statement["Resource"])
        }

    def holds(self, condition):
        return self.resolve(self.template["Conditions"][condition])

    def reference(self, name):
        assert name in self.values or name.partition(".")[0] in self.names, f"{name} does not exist in this stack"
        return self.values.get(name, f"<{name}>")

    def resolve(self, node):
        match node:
            case {"Ref": name}:
                return self.reference(name)
            case {"Fn::GetAtt": path}:
                return self.reference(".".join(listed(path)))
            case {"Fn::If": [condition, then, otherwise]}:
                return self.resolve(then if self.holds(condition) else otherwise)
            case {"Fn::Not": [inner]}:
                return not self.resolve(inner)
            case {"Fn::Equals": [left, right]}:
                return self.resolve(left) == self.resolve(right)
            case {"Condition": condition} if len(node) == 1:
                return self.holds(condition)
            case {"Fn::Select": [index, items]}:
                return self.resolve(items)[index]
            case {"Fn::Split": [separator, text]}:
                return self.resolve(text).split(separator)
            case {"Fn::Sub": str(text)}:
                return self.resolve({"Fn::Sub": [text, {}]})
            case {"Fn::Sub": [text, own]}:
                return re.sub(r"\$\{(.+?)\}", lambda m: self.resolve(own.get(m[1], {"Ref": m[1]})), text)
            case dict():
                assert not any(key.startswith("Fn::") for key in node), node
                return {key: value for key, inner in node.items() if (value := self.resolve(inner)) is not None}
            case list():
                return [value for inner in node if (value := self.resolve(inner)) is not None]
        return node


def listed(value):
    return value if isinstance(value, list) else [value]
