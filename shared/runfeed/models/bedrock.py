"""`bedrock:ID`: Amazon Bedrock's ConverseStream."""

from functools import partial
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from pydantic_ai.models import Model
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers.bedrock import BedrockModelProfile, BedrockProvider

from runfeed.core.codec import Json, dumps, loads
from runfeed.errors import AgentError
from runfeed.models.keys import ModelKey
from runfeed.models.library.model import KeyedModel
from runfeed.settings import Settings


class Bedrock(KeyedModel):
    """`options` are added to the request's body, for example `inferenceConfig`, and one set to None is left out."""

    def __init__(
        self, name: str, *, region: str | None = None, options: Json | None = None, settings: Settings | None = None
    ) -> None:
        settings = settings or Settings.from_environment()
        super().__init__("bedrock", name, settings, ModelKey("bedrock", settings), self._make, needs_key=False)
        self._region = region
        self._options = options or {}

    def _make(self, key: str) -> Model:
        try:
            session = boto3.Session(region_name=self._region)
            client = session.client("bedrock-runtime", config=Config(signature_version=UNSIGNED) if key else None)
            if not (key or session.get_credentials()):
                raise NoCredentialsError
        except (BotoCoreError, ClientError) as error:
            cause = type(error).__name__
            raise AgentError("model_auth", f"Bedrock needs an AWS region and credentials ({cause}).") from None
        client.meta.events.register("before-call.bedrock-runtime.ConverseStream", partial(self._complete, key))
        # Only signed reasoning is ever sent back, so a model that the library does not know can have it too.
        profile: ModelProfile = BedrockModelProfile(bedrock_send_back_thinking_parts=True)
        return BedrockConverseModel(self.name, provider=BedrockProvider(bedrock_client=client), profile=profile)

    def _complete(self, key: str, params: dict[str, Any], **_: object) -> None:
        """Adds the key and the options to a request, before it is signed."""
        if key:
            params["headers"]["Authorization"] = f"Bearer {key}"
        if self._options:
            body = loads(params["body"])
            for name, value in self._options.items():
                both = isinstance(value, dict) and isinstance(body.get(name), dict)
                body[name] = body[name] | value if both else value
            params["body"] = dumps({name: value for name, value in body.items() if value is not None})


def model(name: str, settings: Settings) -> KeyedModel:
    return Bedrock(name, settings=settings)
