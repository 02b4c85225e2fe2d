"""A model's API key: the stored one if it is for this provider, else the provider's usual variable.

A deployment has one stored key, in SSM or Secrets Manager, and it outlives a change of model. So before it is sent,
both the settings and the key's own prefix must agree that it belongs where it is going.
"""

import asyncio
import os
import re
from typing import NamedTuple

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from runfeed.errors import AgentError
from runfeed.settings import Provider, Settings

CONFIG = Config(connect_timeout=2, read_timeout=5, retries={"mode": "standard", "total_max_attempts": 3})


class Issuer(NamedTuple):
    variables: tuple[str, ...]
    key_prefixes: tuple[str, ...]  # only those that no other issuer uses
    domains: tuple[str, ...]


ISSUERS: dict[Provider, Issuer] = {
    "openai": Issuer(("OPENAI_API_KEY",), ("sk-proj-", "sk-svcacct-"), (".openai.com",)),
    "anthropic": Issuer(("ANTHROPIC_API_KEY",), ("sk-ant-",), (".anthropic.com",)),
    "google": Issuer(("GOOGLE_API_KEY", "GEMINI_API_KEY"), ("AIza",), (".googleapis.com",)),
    "bedrock": Issuer(("AWS_BEARER_TOKEN_BEDROCK",), ("ABSK", "bedrock-api-key-"), (".amazonaws.com", ".api.aws")),
}
# Keys of the servers that imitate OpenAI. Some of those imitate Anthropic too, so these may go to any but a vendor.
IMITATORS_PREFIXES = ("sk-", "gsk_", "xai-", "pplx-", "hf_", "nvapi-", "fw_", "csk-")


class ModelKey:
    def __init__(
        self, provider: Provider, settings: Settings, host: str = "", given: str | None = None, elsewhere: bool = False
    ) -> None:
        """`host` is where the key will go. It is `elsewhere` if code chose it in place of the configured server."""
        self._provider, self._settings, self._host, self._elsewhere = provider, settings, host, elsewhere
        self._given = given
        self._stored: str | None = None
        self.last = ""  # as `get` last gave it, so that it can be removed from a provider's message

    async def get(self) -> str:
        """An empty key means that there is none, which suits a local server."""
        if self._given is not None:
            key = self._given
        elif self._uses_stored_key():
            key = self._stored = self._stored or self._checked(await asyncio.to_thread(self._fetch))
        else:
            key = next(filter(None, map(os.environ.get, ISSUERS[self._provider].variables)), "")
        if not re.fullmatch(r"[!-~]*", key := key.strip()):
            raise AgentError("model_auth", "The model's key holds a space or a character that no key has.")
        self.last = key
        return key

    async def require(self) -> str:
        if key := await self.get():
            return key
        advice = f"Set {ISSUERS[self._provider].variables[0]}."
        if self._is_stored():
            advice += f" If the stored key is for this provider, set RUNFEED_MODEL_KEY_PROVIDER={self._provider}."
        raise AgentError("model_auth", f"The model has no key. {advice}")

    def forget(self) -> bool:
        """Drop a stored key that was refused, since it may have been rotated. Returns whether there was one."""
        stored, self._stored = self._stored, None
        return stored is not None

    def _is_stored(self) -> bool:
        return bool(self._settings.model_key_parameter or self._settings.model_key_secret)

    def _uses_stored_key(self) -> bool:
        """Bedrock needs no key, so one that is stored beside a Bedrock model was left there for another provider."""
        configured = self._settings.model.partition(":")[0].strip().lower().removesuffix("-responses")
        owner = self._settings.model_key_provider or (configured if configured in ("anthropic", "google") else "openai")
        names_a_server = "api.openai.com" not in (os.environ.get("OPENAI_BASE_URL", "").strip() or "api.openai.com")
        for_another_server = self._elsewhere and (configured == self._provider or names_a_server)
        return self._is_stored() and owner == self._provider and not for_another_server

    def _checked(self, key: str) -> str:
        issuer = next((name for name, it in ISSUERS.items() if key.strip().startswith(it.key_prefixes)), None)
        at_home = self._host.endswith(ISSUERS[self._provider].domains)
        if issuer is None and at_home and key.strip().startswith(IMITATORS_PREFIXES):
            issuer = "openai"
        if issuer is None or self._settings.model_key_provider or self._host.endswith(ISSUERS[issuer].domains):
            return key
        if issuer == self._provider and not self._elsewhere:
            return key
        raise AgentError(
            "model_auth",
            f"The stored key looks like one from {issuer}, so it was not sent to this model's server. "
            f"Store the right key, or set RUNFEED_MODEL_KEY_PROVIDER={self._provider}.",
        )

    def _fetch(self) -> str:
        session = boto3.Session()
        try:
            if name := self._settings.model_key_parameter:
                ssm = session.client("ssm", config=CONFIG)
                return ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"]
            secrets = session.client("secretsmanager", config=CONFIG)
            return secrets.get_secret_value(SecretId=self._settings.model_key_secret or "").get("SecretString", "")
        except (BotoCoreError, ClientError) as error:
            cause = error.response["Error"]["Code"] if isinstance(error, ClientError) else type(error).__name__
            raise AgentError("model_auth", f"The model's key could not be read ({cause}).") from None
